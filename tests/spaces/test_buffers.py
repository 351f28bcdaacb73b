"""An app's data passes through buffers that the zygote made, and must not reach a report."""

from pytest_imgdiag import attach

SOURCE = """
public final class Buffers {
  static final byte[] BYTES = new byte[8];
  static final char[] CHARS = new char[8];
  static final int[] COUNTS = new int[8];
  public static void main(String[] arguments) { BYTES[1]++; CHARS[1]++; COUNTS[1]++; }
}
"""


def test_bytes_and_characters_in_the_zygotes_heap_are_hidden(art14, tmp_path):
    (tmp_path / "Buffers.java").write_text(SOURCE)
    art14.run("make-dex", tmp_path / "lib.jar", tmp_path / "Buffers.java")
    with art14.zygote(
        "--warm=preload,Buffers", "Buffers", "idle", classpath=tmp_path / "lib.jar"
    ) as zygote:
        objects = attach(zygote.children[0]).report().process().runtime.objects
    written = {each.path: each.changes[0].after for each in objects}
    names = ("BYTES", "CHARS", "COUNTS")
    assert [written[f"Buffers.{name}"] for name in names] == ["hidden", "hidden", 2]
