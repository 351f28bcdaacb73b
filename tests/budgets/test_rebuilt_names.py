"""An edit elsewhere renames and moves things in an image. The same writes must still pass."""

import pytest

from pytest_imgdiag import attach, check, load_thresholds
from pytest_imgdiag.budgets.accepted import without_numbers
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.workflows.budgeting import accept, tighten

# The second build loses the jar's first class, a lambda, numbers the class of TICK anew, has a
# larger table, and renames a class.
LIBRARY = """
package shop;
public final class Cart {{
  public static final class Slot {{ public int uses; }}
  public static final class {old} {{ public static int visits; }}
  public static Runnable first() {{ return {first}; }}
  public static final Runnable TICK = new Runnable() {{ public void run() {{}} }};
  public static final java.util.HashMap<String, Slot> HANDLERS = new java.util.HashMap<>();
  static {{
    HANDLERS.put("https", new Slot());
    for (int i = 0; i < {keys}; i++) HANDLERS.put("k" + i, new Slot());
  }}
  public static void use() {{ TICK.getClass().hashCode(); HANDLERS.get("https").uses++; }}
  public static void visit() {{ {old}.visits++; }}
}}
"""
BUILDS = [
    {"first": "() -> System.gc()", "keys": 1, "old": "Tally"},
    {"first": "new Runnable() { public void run() {} }", "keys": 30, "old": "Count"},
]
APPS = {
    name: f"public class {name} {{ public static void main(String[] a) {{ shop.Cart.{call}(); }} }}"
    for name, call in (("Use", "use"), ("Visit", "visit"))
}


def reports_of(art, folder, build):
    folder.mkdir()
    for name, text in {"Cart": LIBRARY.format(**build), **APPS}.items():
        (folder / f"{name}.java").write_text(text)
    art.run("make-dex", folder / "lib.jar", folder / "Cart.java")
    art.run("make-dex", folder / "apps.jar", *folder.glob("*.java"))
    art.run("make-boot-image", folder / "image", f"--jar={folder / 'lib.jar'}")
    with art.zygote(*APPS, image=folder / "image", classpath=folder / "apps.jar") as zygote:
        targets = [attach(f"app={pid}") for pid in zygote.children]
        return [target.report() for target in targets]


def stopping(report, path):
    return [verdict.message for verdict in check(report, load_thresholds(path)) if not verdict.ok]


def test_a_file_outlives_a_rebuild_and_one_command_mends_it_after_a_rename(art14, tmp_path, write):
    (use, visit), (use_later, visit_later) = (
        reports_of(art14, tmp_path / str(number), build) for number, build in enumerate(BUILDS)
    )
    then, now = ({d.path for d in r.process().objects} for r in (use, use_later))
    assert "shop.Cart$1" in then - now
    assert any("HANDLERS.table[" in path for path in then - now)
    path = write(draft_thresholds([use]))
    assert not stopping(use_later, path)
    assert stopping(visit_later, path)

    # This is what the first releases wrote for a write that was accepted.
    rule = "shop.Cart$Tally.visits: {dirty_objects: 1, reason: counted}"
    text = f"fields:\n  {rule}\nunlisted: {{fields: {{dirty_objects: 0}}}}\n"
    accept(load_thresholds(path := write(text)), [visit], "the rest")
    assert not stopping(visit, path)
    accept(load_thresholds(path), [visit_later], "renamed")
    assert "Tally" not in path.read_text()
    assert not stopping(visit_later, path)
    tighten(load_thresholds(path := write(text)), [visit_later])
    assert "Tally" not in path.read_text()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a.Cart$1", "a.Cart$12"),
        ("a.Cart$1Local$2.INSTANCE", "a.Cart$3Local$1.INSTANCE"),
        ("a.Cart$$ExternalSyntheticLambda0", "a.Cart$$ExternalSyntheticLambda31"),
        ("a.Cart$$Lambda$1.$instance", "a.Cart$$Lambda$7.$instance"),
        ("a.-$$Lambda$Cart$" + "x" * 27, "a.-$$Lambda$Cart$" + "Y-_0" * 6 + "abc"),
        ("a.B.CACHE.table[6].next", "a.B.CACHE.table[1024].next"),
    ],
)
def test_a_number_that_a_compiler_gives_out_identifies_nothing(one, other):
    assert without_numbers(one) == without_numbers(other)


@pytest.mark.parametrize("name", ["a.Sha256.state2", "a.Cart$Slot1", "a.v2.Inet6Address"])
def test_a_number_that_a_person_chose_stays(name):
    assert without_numbers(name) == name


LATE = """
package shop;
public final class Late {{
  public static final long START = System.nanoTime();
  {members}
  public static void main(String[] arguments) {{ {body} }}
}}
"""


def test_a_late_class_may_gain_a_constant_but_no_counter(art14, tmp_path, write):
    def report_of(name, members, body=""):
        (folder := tmp_path / name).mkdir()
        (folder / "Late.java").write_text(LATE.format(members=members, body=body))
        art14.run("make-dex", folder / "lib.jar", folder / "Late.java")
        art14.run("make-boot-image", folder / "image", f"--jar={folder / 'lib.jar'}")
        with art14.zygote("shop.Late", "idle", image=folder / "image") as zygote:
            return attach(f"app={zygote.children[0]}").report()

    path = write(draft_thresholds([report_of("first", "")]))
    assert not stopping(report_of("constant", 'static final String TAG = "Late";'), path)
    (failure,) = stopping(report_of("counter", "static int calls;", "calls++;"), path)
    assert "calls" in failure
