import pytest
import yaml  # noqa: F401

# pytester forgets the modules that a run imports, and extension modules load only once.
import pytest_imgdiag.plugin.start  # noqa: F401
from tests.support.project import Project


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    # Only the plugins that a test names are loaded, which halves its time.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_imgdiag.plugin")
    return Project(pytester)
