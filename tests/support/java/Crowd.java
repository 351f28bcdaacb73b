import java.lang.ref.SoftReference;
import java.lang.reflect.Proxy;
import java.util.*;
import java.util.concurrent.*;

/** Healthy work whose traces depend on timing: garbage for ART's daemons, and a lock that is contended late. */
public final class Crowd {
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        ScheduledExecutorService pool = Executors.newScheduledThreadPool(4);
        List<Future<?>> jobs = new ArrayList<>();
        for (int job = 0; job < 8; job++) jobs.add(pool.submit(Crowd::work));
        for (Future<?> job : jobs) job.get();
        // A collection puts this loader's weak reference on a queue of the image.
        sink = Proxy.getProxyClass(new ClassLoader() {}, Runnable.class);
        sink = null;
        // On ART 14 the first shares a page with the runtime's own locks. The second has one to itself.
        for (Object lock : new Object[] {acme.Log.LOCK, fixture.Table.BIG}) {
            hold(lock, 0);
            for (int job = 0; job < 2; job++) pool.schedule(() -> hold(lock, 500), Long.getLong("contend", 15), TimeUnit.SECONDS);
        }
    }

    static void work() {
        for (int i = 0; i < 300; i++) {
            sink = System.getProperty("java.version") + TimeZone.getDefault() + Math.random();
            sink = new SoftReference<>(new Object() { @Override protected void finalize() {} });
            sink = java.util.regex.Pattern.matches("a+", "aa");
        }
    }

    static Object hold(Object lock, long millis) throws Exception {
        synchronized (lock) { Thread.sleep(millis); }
        return null;
    }
}
