package plant;

/** Reads pages that nobody has written, and makes a large object of its own. */
public final class Read {
    public static void main(String[] args) {
        long[] own = new long[8 * 1024];
        for (int i = 0; i < own.length; i++) own[i] = State.BIG[2 * i] + 1;
        Thread.currentThread().setName("read " + own[1]);
    }
}
