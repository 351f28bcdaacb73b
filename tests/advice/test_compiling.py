"""No method is advised for compiling where a line in the profile cannot help."""

from pytest_imgdiag import attach, load_snapshot, measure, save_snapshot
from pytest_imgdiag.advice.actions import ActionKind
from pytest_imgdiag.advice.compiling import Compiling
from pytest_imgdiag.advice.remedies import profile_line
from pytest_imgdiag.advice.worth import advise
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.metrics.findings import DirtyMethod
from pytest_imgdiag.metrics.measuring import profiling
from pytest_imgdiag.metrics.measuring.profiling import PROFILING_WARNING
from tests.support.phone import DEBUGGABLE, start_app, start_phone

PROFILING = ("-Xjitsaveprofilinginfo", "-Xps-profile-boot-class-path", "-Xps-profile-aot-code")


def methods_of(image, addresses):
    for address in addresses.tolist():
        owner = image.classes.name(image.memory.word(address))
        name, component = image.classes.method_name(address), image.component_at(address).name
        yield DirtyMethod(name, owner, address, component, 0, [])


def report_of(zygote):
    with zygote as running, attach(running.children) as target:
        return target.report()


def test_a_profiling_zygote_is_recognised_and_gets_no_lines(art14):
    usual = report_of(art14.zygote("idle", "ordinary"))
    profiled = report_of(art14.zygote(*PROFILING, "idle", "ordinary"))
    assert [PROFILING_WARNING in each.warnings for each in usual.processes] == [False, False]
    assert [PROFILING_WARNING in each.warnings for each in profiled.processes] == [True, True]
    advice = advise([profiled])
    assert advice.lines(ActionKind.COMPILE) == []
    (names,) = advice.not_compiled.values()
    assert len(names) > 1000


def test_the_counters_of_android_10_are_no_sign_of_profiling(art10, monkeypatch):
    monkeypatch.setattr(profiling, "_LEAST_COUNTERS", 20)
    report = report_of(art10.zygote("ordinary"))
    assert report.process().causes["hotness"]["dirty_methods"] > 20
    assert PROFILING_WARNING not in report.process().warnings
    assert advise([report]).lines(ActionKind.COMPILE)


def test_a_debuggable_app_gets_no_lines(art14, phone_jar, running):
    zygote = running(start_phone(art14, phone_jar))
    report = running(attach(start_app(zygote, "app", "ordinary", DEBUGGABLE))).report()
    assert PROFILING_WARNING not in report.process().warnings
    assert advise([report]).lines(ActionKind.COMPILE) == []


def test_the_methods_that_have_code_are_those_of_the_profile(art14):
    image = open_image(art14.image)
    compiling = Compiling(image, image, image.begin, is_profiled=False)
    text = (art14.root / "etc/boot-image-profile.txt").read_text()
    hot = {line.lstrip("HSP") for line in text.splitlines() if line.startswith("H")}
    methods = [
        m for m in methods_of(image, image.methods) if m.declaring_class == "java.util.HashMap"
    ]
    compiled = {profile_line(m).lstrip("HSP") for m in methods if compiling.obstacle(m)}
    assert compiled == hot & {profile_line(m).lstrip("HSP") for m in methods}
    assert 10 < len(compiled) < len(methods)


def test_no_method_of_a_mainline_module_can_be_compiled(test_data):
    image = open_image(test_data / "firmware/16-nuwa-arm64")
    compiling = Compiling(image, image, image.begin, is_profiled=False)
    is_mainline = {}
    for method in methods_of(image, image.methods[::200]):
        said = "mainline" in (compiling.obstacle(method) or "")
        is_mainline.setdefault(method.component, set()).add(said)
    assert is_mainline.pop("boot-framework-adservices.art") == {True}
    assert set().union(*is_mainline.values()) == {False}


def test_an_image_that_is_only_verified_gets_no_lines(art10, running, tmp_path):
    art10.run("make-boot-image", tmp_path / "image", "--compiler-filter=verify")
    zygote = running(art10.zygote("ordinary", image=tmp_path / "image"))
    save_snapshot(running(attach(zygote.children)).capture(), tmp_path / "f.imgsnap")
    snapshot = load_snapshot(tmp_path / "f.imgsnap")
    components = snapshot.processes[0].boot_image.image.components
    assert {part.compiler_filter for part in components} == {"verify"}
    advice = advise([measure(snapshot)])
    assert advice.lines(ActionKind.COMPILE) == []
    assert advice.not_compiled
