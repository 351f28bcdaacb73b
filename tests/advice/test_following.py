"""Take the advice, add its lines to the build, run the real dex2oat, and measure again."""

import os
import shutil
import time
from dataclasses import dataclass

import pytest

from tests.support.command import imgdiag, imgdiag_json
from tests.support.host_art import HostArt

PAGE = 4096
CHILDREN = {"one": "text,boot.Start", "two": "boot.Start,boot.Busy", "three": "boot.Busy"}
LATE, WORK = range(8), range(5)
# Long enough for the daemons to start and the JIT to finish, and before the daemons' first timer.
AGE_SECONDS = 0.5


def boot_classes():
    """Each Late fills half a page of objects, and each Work a page of methods."""
    start = "public static final long START = System.nanoTime();"
    padding = "".join(f"public static long unused{n};" for n in range(250))
    others = "".join(f"public void other{n}() {{}}" for n in range(130))
    work = """public static int sum(int[] values, String[][] names) {
        int sum = 0; for (int value : values) sum += value; return sum; }"""
    main = "public static void main(String[] arguments) throws Exception"
    return {
        **{f"Late{n}": f"{{ {start} {padding} }}" for n in LATE},
        **{f"Work{n}": f"{{ {work} {others} }}" for n in WORK},
        "Own": f"{{ public static class NoPreloadHolder {{ {start} {padding} }} }}",
        "Heir": f"extends Own.NoPreloadHolder {{ {start} {padding} }}",
        "Start": f"""{{ {main} {{
            for (int n = 0; n < {len(LATE)}; n++) Class.forName("boot.Late" + n);
            Class.forName("boot.Heir"); }} }}""",
        "Busy": f"""{{ {main} {{
            for (int n = 0; n < {len(WORK)}; n++) {{
                java.lang.reflect.Method sum =
                    Class.forName("boot.Work" + n).getMethod("sum", int[].class, String[][].class);
                for (int i = 0; i < 400; i++) sum.invoke(null, new int[10000], null); }} }} }}""",
    }


def with_own_lists(art, folder):
    """The runtime, with its own copies of preloaded-classes and the boot image profile."""
    root = folder / art.root.name
    shutil.copytree(art.root / "bin", root / "bin")
    (root / "etc").mkdir()
    for path in [*art.root.iterdir(), *(art.root / "etc").iterdir()]:
        own = root / path.relative_to(art.root)
        if path.is_file():
            own.write_bytes(path.read_bytes())
        elif not own.exists():
            own.symlink_to(path)
    return HostArt(root)


@dataclass
class Build:
    snapshot: object
    advice: dict


def build_and_run(art, jar, folder):
    art.run("make-boot-image", folder, f"--jar={jar}")
    snapshot = folder / "children.imgsnap"
    with art.zygote(*CHILDREN.values(), image=folder) as zygote:
        time.sleep(AGE_SECONDS)
        zygote.stop()
        pids = [f"--pid={name}={pid}" for name, pid in zip(CHILDREN, zygote.children, strict=True)]
        done = imgdiag("capture", *pids, "-o", snapshot)
        assert done.returncode == 0, done.stderr
    return Build(snapshot, imgdiag_json("advise", "--snapshot", snapshot))


@pytest.fixture(scope="module")
def builds(art14, tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("dirty pages against a zygote need root")
    folder = tmp_path_factory.mktemp("advice")
    art, jar = with_own_lists(art14, folder), folder / "lazy.jar"
    for name, body in boot_classes().items():
        (folder / f"{name}.java").write_text(f"package boot; public class {name} {body}")
    art.run("make-dex", jar, *folder.glob("*.java"))
    before = build_and_run(art, jar, folder / "before")
    for form, name in (("preloaded-classes",) * 2, ("profile", "boot-image-profile.txt")):
        with (art.root / "etc" / name).open("a") as file:
            file.write(imgdiag("advise", "--snapshot", before.snapshot, "--format", form).stdout)
    return before, build_and_run(art, jar, folder / "after")


def test_the_lines_name_what_ran_late_and_never_a_class_that_opts_out(builds):
    advice = builds[0].advice
    own = [name for name in advice["preloaded_classes"] if name.startswith("boot.")]
    assert own == [f"boot.Late{n}" for n in LATE]
    assert advice["not_preloaded"]["boot.Own$NoPreloadHolder"] == "opts out by its name"
    assert advice["not_preloaded"]["boot.Heir"].startswith("extends boot.Own$NoPreloadHolder")
    for n in WORK:
        assert f"HSPLboot/Work{n};->sum([I[[Ljava/lang/String;)I" in advice["profile"]


def test_following_them_gives_back_the_predicted_pages(builds):
    before, after = builds
    saved = before.advice["saved_bytes"]
    predicted = (saved["preload"] + saved["compile"]) / PAGE
    gained = (before.advice["dirty_bytes"] - after.advice["dirty_bytes"]) / PAGE
    tolerance = max(predicted / 5, len(CHILDREN))
    # Neither kind may be small enough to fail unseen.
    assert min(saved["preload"], saved["compile"]) / PAGE > tolerance
    assert abs(gained - predicted) <= tolerance


def test_followed_advice_is_not_given_again(builds):
    before, after = builds
    for lines in ("preloaded_classes", "profile"):
        assert set(after.advice[lines]).isdisjoint(before.advice[lines])
