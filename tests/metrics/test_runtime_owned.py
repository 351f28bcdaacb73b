"""What ART writes by itself is told from what an app writes, also in one object."""

import re

import pytest

from pytest_imgdiag import attach
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.metrics.runtime_owned import RUNTIME_OWNED

CLEANABLE = "Ljdk/internal/ref/PhantomCleanable;"


@pytest.fixture(params=["apps14", "apps10"])
def owned_by_field(request):
    def run(tasks):
        apps = request.getfixturevalue(request.param)
        with apps.zygote(tasks) as zygote, attach(zygote.children[0]) as target:
            objects = target.report().process().objects
        return {
            (o.path, c.field.rpartition(".")[2]): c.runtime_owned
            for o in objects
            for c in o.changes
        }

    return run


def test_the_lists_that_a_collection_shortens_are_the_runtimes(owned_by_field):
    owned = owned_by_field("ordinary,Crowd,gc,gc,text")
    assert owned["java.lang.ref.FinalizerReference", "head"]
    assert owned["sun.misc.Cleaner", "first"]
    assert owned["java.lang.reflect.Proxy.proxyClassCache.refQueue", "head"]


def test_an_apps_writes_to_the_runtimes_objects_stay_its_own(owned_by_field):
    owned = owned_by_field("Meddle")
    group = "java.lang.ThreadGroup.mainThreadGroup"
    assert owned["java.lang.Thread", "threadSeqNumber"]
    assert not owned["java.lang.ref.FinalizerReference.queue", "shadow$_monitor_"]
    assert not owned["java.lang.Thread", "defaultUncaughtExceptionHandler"]
    assert not owned[group, "ngroups"]
    assert not owned[group, "maxPriority"]


def test_the_list_spells_what_android_13_writes_at_a_fork(test_data):
    image = open_image(test_data / "firmware/13-vos_e-arm64")
    paths = ImagePaths(image)
    hooks = "dalvik.system.ZygoteHooks"
    statics = {field.name for field in image.classes.static_fields(paths.resolve(hooks))}
    assert set(RUNTIME_OWNED[hooks]) <= statics
    assert paths.resolve("java.lang.Daemons$FinalizerWatchdogDaemon.observedReferenceQueueTimeouts")


def test_the_system_cleaners_list_is_spelled_as_in_arts_own_list(test_data):
    """No image of the test data can name it, since they lack core-oj.jar or are too old."""
    lines = (test_data / "samples/dirty-image-objects/art-apex-2025-03.txt").read_text().split()
    (entry,) = (line for line in lines if line.endswith(".phantomCleanableList:" + CLEANABLE))
    path = re.sub(r":[^.]*|^L|;", "", entry).replace("/", ".")
    assert {"next", "prev"} <= set(RUNTIME_OWNED[path])


def test_the_hash_of_thread_is_the_runtimes_whether_or_not_a_monitor_hides_it(art14):
    with art14.zygote(*["reflect"] * 30) as zygote, attach(zygote.children) as target:
        objects = [dirty for process in target.report().processes for dirty in process.objects]
    changes = [change for o in objects if o.path == "java.lang.Thread" for change in o.changes]
    assert [c.runtime_owned for c in changes if c.field.endswith("monitor_")] == [True] * 30
