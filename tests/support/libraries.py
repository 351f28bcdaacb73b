"""Guava, Gson and Joda-Time as the framework, with three threaded apps whose data differ by run."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

from pytest_imgdiag import attach
from tests.support.apps import JAVA

SOURCES = JAVA / "libraries"
# Debian's libguava-java, libgoogle-gson-java and libjoda-time-java install these.
JARS = [Path("/usr/share/java", f"{name}.jar") for name in ("guava", "gson", "joda-time")]
_CLASSPATH = ":".join(map(str, JARS))
APPS = {"Feed": "com.acme.feed", "Agenda": "com.acme.agenda", "Sync": "com.acme.sync"}
# The values of -Doops that write something, and what a failure has to name.
REGRESSIONS = {
    "lazy": "fw.Oops.sUserAgent",
    "cache": "fw.Oops.CACHE",
    "counter": "fw.Oops.sRequests",
    "array": "fw.Oops.HISTOGRAM",
    "leak": "fw.Oops.LEAK",
    "late": "START",
}
# Guava's finalizer starts a thread, which a zygote may not have. Only a run can initialise Late.
_NOT_PRELOADED = re.compile(r"com\.google\.common\.base\.(internal\.)?Finaliz|fw\.Oops\$Late")
_COMPILE = """
ROOT=$0; . "$ROOT/bin/env.sh"; out=$ART_IMAGE
IFS=: read -ra jars <<< "$BCP"; IFS=: read -ra locations <<< "$BCP_LOC"
for i in "${!jars[@]}"; do
  dex+=("--dex-file=${jars[i]}" "--dex-location=${locations[i]}")
  apk+=("--apk=${jars[i]}" "--dex-location=${locations[i]}")
done
"$ROOT/libexec/profman" --output-profile-type=boot "--create-profile-from=$out/profile.txt" \
  "${apk[@]}" "--reference-profile-file=$out/boot.prof"
"$ROOT/libexec/dex2oat" --runtime-arg -Xms64m --runtime-arg -Xmx512m "${dex[@]}" \
  "--profile-file=$out/boot.prof" "--preloaded-classes=$out/preloaded-classes" \
  "--image=$out/x86_64/boot.art" "--oat-file=$out/x86_64/boot.oat" "--android-root=$ROOT" \
  --oat-location=/system/framework/x86_64/boot.oat --compiler-filter=speed-profile \
  --instruction-set=x86_64 --instruction-set-features=ssse3,sse4.1,sse4.2,popcnt \
  --no-generate-debug-info --no-generate-mini-debug-info --no-inline-from=core-oj.jar \
  --force-determinism --avoid-storing-invocation --image-format=uncompressed --base=0x70000000
"""


class Libraries:
    """Builds boot images that hold and preload every class of the libraries, and runs the apps."""

    def __init__(self, art, folder):
        self._art, self._folder = art, folder
        self._apps, self._jars = folder / "apps.jar", folder / "jars"
        if self._apps.exists():
            return
        self._jars.mkdir(parents=True, exist_ok=True)
        for jar in JARS:
            self._dex(jar, self._jars / jar.name)
        glue = SOURCES / "guava/Platform.java"
        self._make_dex(self._jars / "zfw.jar", glue)
        self._run(
            "javac", "-nowarn", "--release", "8", "-cp", _CLASSPATH, "-d", folder / "fw", glue
        )
        apps = [SOURCES / "App.java", *(SOURCES / f"guava/{name}.java" for name in APPS)]
        self._make_dex(self._apps, *apps)

    def image(self, name, *, with_oops=False, newer_jar=None):
        """With Oops.java, an image has added classes, and obeys -Doops."""
        folder = self._folder / name
        if (folder / "x86_64/boot.art").exists():
            return folder
        shutil.copytree(self._jars, folder / "extra", dirs_exist_ok=True)
        (folder / "x86_64").mkdir(exist_ok=True)
        (folder / "no-extension").touch()
        if with_oops:
            glue = (SOURCES / "guava/Platform.java").read_text()
            (folder / "Platform.java").write_text(glue.replace("/*BODY*/", "Oops.run(key);"))
            self._make_dex(
                folder / "extra/zfw.jar", folder / "Platform.java", SOURCES / "Oops.java"
            )
        if newer_jar:
            self._dex(newer_jar, folder / "extra" / newer_jar.name)
        self._write_lists(folder)
        self._run("bash", "-ec", _COMPILE, self._art.root, ART_IMAGE=folder)
        return folder

    def capture(self, image, *options, min_age=10):
        """Start a fresh zygote and the apps, and return a snapshot of the apps."""
        preloaded = f"-Dpreloaded={image / 'preloaded-classes'}"
        first, *others = APPS
        with self._art.zygote(
            preloaded, *options, first, image=image, classpath=self._apps
        ) as zygote:
            for app in others:
                zygote.fork(app)
            with attach(children_of=zygote.pid, min_age=min_age, pause=True) as target:
                return target.capture()

    def _write_lists(self, folder):
        def classes(jar):
            listing = self._run(self._art.root / "libexec/dexlayout", jar)
            return re.findall(r"^  Class descriptor  : '(.*)'$", listing, re.MULTILINE)

        etc = self._art.root / "etc"
        added = [each for jar in sorted(folder.glob("extra/*.jar")) for each in classes(jar)]
        in_image = [*classes(self._art.root / "framework/fixture.jar"), *added]
        names = (descriptor[1:-1].replace("/", ".") for descriptor in added)
        preloaded = [name for name in names if not _NOT_PRELOADED.match(name)]
        for file, base, more in (
            ("profile.txt", "boot-image-profile.txt", in_image),
            ("preloaded-classes", "preloaded-classes", preloaded),
        ):
            (folder / file).write_text("\n".join([(etc / base).read_text(), *more, ""]))

    def _dex(self, jar, output):
        """Convert a jar of classes, and keep its resources."""
        classes, plain = (self._folder / f"{output.stem}-{kind}" for kind in ("classes", "plain"))
        with zipfile.ZipFile(jar) as archive:
            names = [n for n in archive.namelist() if not re.match("META-INF|module-info", n)]
            archive.extractall(classes, names)
        shutil.copytree(classes, plain, ignore=shutil.ignore_patterns("*.class"))
        tools = self._art.root / "tools"
        self._run("java", "-jar", tools / "desugar.jar", classes, plain)
        flags = ("--dex", "--min-sdk-version=28", f"--output={output}")
        self._run("java", "-jar", tools / "dx.jar", *flags, plain)
        for folder in (classes, plain):
            shutil.rmtree(folder)

    def _make_dex(self, output, *sources):
        classpath = f"{_CLASSPATH}:{self._folder / 'fw'}"
        self._run(self._art.root / "bin/make-dex", output, *sources, JAVA_CLASSPATH=classpath)

    @staticmethod
    def _run(*command, **variables):
        variables["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace"
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
