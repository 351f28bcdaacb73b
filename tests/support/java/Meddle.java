/** Writes to objects that ART also writes to, in ways that ART never does. */
public final class Meddle {
    static Object sink;

    public static void main(String[] args) throws Exception {
        sink = Class.forName("java.lang.ref.FinalizerReference").getField("queue").get(null).hashCode();
        sink = new ThreadGroup("pool");
        Thread.currentThread().getThreadGroup().setMaxPriority(Thread.NORM_PRIORITY);
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {});
    }
}
