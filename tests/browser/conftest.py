"""The HTML report as a user meets it, in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from pytest_imgdiag.reports.formats import render
from tests.browser.pages import DESKTOP, history_of, judged
from tests.reports.conftest import recorded_report as recorded_report
from tests.reports.conftest import regression as regression
from tests.tracing.conftest import as_root as as_root


@pytest.fixture(scope="package")
def browser(test_data):
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium on PATH: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="package")
def tab(browser):
    tab = browser.new_page()
    tab.set_default_timeout(15_000)
    return tab


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page from a file. It must raise no error, and ask for nothing else."""
    file, events = tmp_path / "report.html", []
    listeners = {name: lambda event: events.append(event) for name in ("pageerror", "console")}
    listeners["request"] = lambda asked: asked.url.startswith(file.as_uri()) or events.append(asked)
    for name, listener in listeners.items():
        tab.on(name, listener)

    def opened(html, window=DESKTOP):
        file.write_text(html, encoding="utf-8")
        tab.set_viewport_size(window)
        tab.goto(file.as_uri())
        return tab

    yield opened
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert events == []


@pytest.fixture(scope="package")
def red_build(regression, recorded_report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("red_build")
    scenarios = {"1.0": "b-zygote", "1.1": "f-listed-offsets"}
    past = {name: recorded_report(f"recordings-14/{each}") for name, each in scenarios.items()}
    verdicts = judged(regression, folder)
    return render("html", [regression], verdicts, history=history_of(folder, past))
