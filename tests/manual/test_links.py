"""Every link in the manual leads somewhere, also in the copy that a wheel installs."""

import re
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from markdown_it import MarkdownIt

from docgen.pages import PAGES, ROOT


def links(page):
    for token in MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text()):
        for child in token.children or ():
            link = child.attrs.get("href") or child.attrs.get("src")
            if link and "://" not in link:
                yield link


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def targets(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


@pytest.fixture(scope="module")
def installed_manual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    (manual,) = folder.glob("*.data/data/share/doc/pytest-imgdiag")
    return manual


def test_every_link_of_the_installed_manual_leads_to_a_file_and_a_heading(installed_manual):
    pages = [installed_manual / page.relative_to(ROOT) for page in PAGES]
    found = [(page.name, *target) for page in pages for target in targets(page)]
    assert len(found) > 100
    assert [
        (name, link)
        for name, link, path, anchor in found
        if not path.is_file() or (anchor and anchor not in anchors(path))
    ] == []


def test_some_page_links_to_each_page_and_picture():
    linked = {path for page in PAGES for _, path, _ in targets(page) if path != page}
    assert set(filter(Path.is_file, ROOT.glob("docs/**/*"))) - linked == set()
