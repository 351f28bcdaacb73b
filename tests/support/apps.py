"""Three small apps and their regressions, on a boot image that holds the classes of java/acme."""

from pathlib import Path

JAVA = Path(__file__).parent / "java"


class Apps:
    """``-Doops=NAME`` picks a regression of Oops.java, which Mail runs, or of More.java.

    The task Helper forks a child that only waits. Later runs ``regress`` when $TRIGGER appears.
    """

    def __init__(self, art, folder, extra_boot_classes=()):
        self.art, self.image, self.jar = art, folder / "image", folder / "apps.jar"
        boot_classes = [*sorted(JAVA.glob("acme/*.java")), *extra_boot_classes]
        art.run("make-dex", folder / "acme.jar", *boot_classes)
        art.run("make-boot-image", self.image, f"--jar={folder / 'acme.jar'}")
        art.run("make-dex", self.jar, *sorted(JAVA.glob("*.java")), *boot_classes)

    def zygote(self, *arguments):
        return self.art.zygote(*arguments, image=self.image, classpath=self.jar)
