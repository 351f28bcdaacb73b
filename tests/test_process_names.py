"""Which names are one process. The samples follow `ps` on real devices."""

import pytest

from pytest_imgdiag.process_names import stable_name

RENDERER = "com.android.chrome:sandboxed_process0:org.chromium.content.app.SandboxedProcessService0"


@pytest.mark.parametrize(
    ("name", "stable"),
    [
        (f"{RENDERER}:59", RENDERER),
        (f"{RENDERER.replace('0', '1')}:3", RENDERER),
        ("com.android.chrome:sandboxed_process12", "com.android.chrome:sandboxed_process0"),
        ("com.android.chrome:privileged_process2", "com.android.chrome:privileged_process0"),
        ("org.mozilla.firefox:tab27", "org.mozilla.firefox:tab0"),
        (
            "org.mozilla.firefox:tab_disable_art_image_37",
            "org.mozilla.firefox:tab_disable_art_image_0",
        ),
        ("com.app:com.app.Parser$Service:job_4f2a", "com.app:com.app.Parser$Service"),
        ("com.app:ishared:7", "com.app:ishared"),
    ],
)
def test_what_changes_with_each_start_is_dropped(name, stable):
    assert stable_name(name) == stable == stable_name(stable)


@pytest.mark.parametrize(
    "name",
    [
        *("mail2", "zygote64", "com.android.chrome_zygote", "com.app_sdk_sandbox"),
        *("com.app:worker2", "com.App:remote", "com.app:table2", "com.app:ishared:hotword"),
        *("com.app:parser:com.app.Parser2", "com.app:com.app.Parser"),
    ],
)
def test_other_names_stay_apart(name):
    assert stable_name(name) == name
