"""The objects that ART rewrites by itself, at each fork or on its timers."""

from functools import cached_property

from pytest_imgdiag.art.paths import ImagePaths

_EVERY_FIELD: tuple[str, ...] = ()
_LOCK = "shadow$_monitor_"
_THREAD = "java.lang.Thread"
_DAEMON = "java.lang.Daemons${}Daemon.INSTANCE".format
_GROUP = "java.lang.ThreadGroup.{}ThreadGroup".format
_THREADS_OF_GROUP = (_LOCK, "threads", "nthreads", "nUnstartedThreads")
# A daemon appends to the queues of libcore's caches when a collection clears their references.
LIBCORE_QUEUES = (
    "android.icu.impl.locale.BaseLocale.CACHE._queue",
    "java.lang.invoke.MethodType.internTable.stale",
    "java.util.Locale.LOCALECACHE.queue",
    "java.util.ResourceBundle.referenceQueue",
    "java.util.ResourceBundle$Control.CANDIDATES_CACHE.queue",
    "java.util.logging.LogManager.manager.loggerRefQueue",
    "java.lang.Thread$Caches.subclassAuditsQueue",
    "java.lang.reflect.Proxy.proxyClassCache.refQueue",
    "java.io.ObjectStreamClass$Caches.localDescsQueue",
    "java.io.ObjectStreamClass$Caches.reflectorsQueue",
    "java.util.concurrent.ForkJoinTask.exceptionTableRefQueue",
    "libcore.reflect.AnnotationFactory.cache.queue",
    "sun.misc.Cleaner.dummyQueue",
    "sun.nio.ch.SharedFileLockTable.queue",
    "sun.security.provider.X509Factory.certCache.queue",
    "sun.security.provider.X509Factory.crlCache.queue",
    "sun.util.locale.BaseLocale.CACHE.queue",
)

# A path that an image does not have is passed over, so one list serves every release.
RUNTIME_OWNED: dict[str, tuple[str, ...]] = {
    # Each fork stops and restarts the daemons, which then count their progress.
    _DAEMON("HeapTask"): _EVERY_FIELD,
    _DAEMON("ReferenceQueue"): _EVERY_FIELD,
    _DAEMON("ReferenceQueue") + ".progressCounter": _EVERY_FIELD,
    _DAEMON("Finalizer"): _EVERY_FIELD,
    _DAEMON("Finalizer") + ".progressCounter": _EVERY_FIELD,
    _DAEMON("FinalizerWatchdog"): _EVERY_FIELD,
    "java.lang.Daemons$FinalizerWatchdogDaemon.observedReferenceQueueTimeouts": _EVERY_FIELD,
    "java.lang.Daemons": ("postZygoteFork", "zygoteStartLatch"),
    "java.lang.Daemons.PRE_ZYGOTE_START_LATCH.sync": _EVERY_FIELD,
    "java.lang.Daemons.POST_ZYGOTE_START_LATCH.sync": _EVERY_FIELD,
    "dalvik.system.ZygoteHooks": ("token", "inZygoteProcess"),
    # The daemons wait on these queues and empty them.
    "java.lang.ref.ReferenceQueue": (_LOCK, "unenqueued", "currentTarget"),
    "java.lang.ref.FinalizerReference.queue": _EVERY_FIELD,
    "java.lang.ref.FinalizerReference.queue.lock": _EVERY_FIELD,
    # They unlink what a collection found dead, so its timing decides where these lists start.
    "java.lang.ref.FinalizerReference": ("head",),
    "java.lang.ref.FinalizerReference.LIST_LOCK": _EVERY_FIELD,
    "sun.misc.Cleaner": (_LOCK, "first"),
    "sun.misc.Cleaner.dummyQueue.lock": _EVERY_FIELD,
    "jdk.internal.ref.CleanerFactory.commonCleaner.impl.phantomCleanableList": (
        _LOCK,
        "next",
        "prev",
    ),
    # Their threads are numbered and join a thread group.
    _THREAD: (_LOCK, "threadSeqNumber", "threadInitNumber"),
    _GROUP("system"): _THREADS_OF_GROUP,
    _GROUP("main"): _THREADS_OF_GROUP,
}


class RuntimeOwned:
    listed = RUNTIME_OWNED
    owns_unlisted_objects = False

    def __init__(self, paths: ImagePaths) -> None:
        self._paths = paths

    def owns(self, address: int, field_name: str) -> bool:
        """Whether this field of the object at a file address is on the list."""
        if field_name in ("head", "tail") and address in self.queues:
            return True
        fields = self.fields_by_object.get(address)
        return fields is not None and (fields == _EVERY_FIELD or field_name in fields)

    @cached_property
    def queues(self) -> set[int]:
        """The addresses of libcore's reference queues, of which the runtime owns the two ends."""
        return set(self._paths.resolve_all(LIBCORE_QUEUES).values())

    @cached_property
    def thread(self) -> int:
        """The address of the one object whose identity hash is not held against an app, or 0.

        The daemons lock this class as they start, which by chance moves its hash into a monitor.
        """
        return self._paths.resolve(_THREAD) or 0

    @cached_property
    def fields_by_object(self) -> dict[int, tuple[str, ...]]:
        resolved = ((self._paths.resolve(path), fields) for path, fields in self.listed.items())
        return {address: fields for address, fields in resolved if address is not None}
