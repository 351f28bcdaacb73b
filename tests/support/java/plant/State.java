package plant;

import java.util.HashMap;

/** Loaded and initialised by the zygote (Warm). Write changes it in a child. */
public final class State {
    public static final class Box { public int count; public long stamp; public Object ref; public final int[] cells = new int[8]; }

    public static int hits;
    public static long total;
    public static Object last;
    public static final Box WRITTEN = new Box(), UNTOUCHED = new Box(), RESTORED = new Box();
    public static final Object HASHED = new Object(), LOCKED = new Object(), INFLATED = new Object();
    public static final HashMap<String, Box> MAP = new HashMap<>();
    /** 64 KiB, so a large object wherever it is not in an image. */
    public static final int[] BIG = new int[16 * 1024];
    /** Arrays of references are never large objects: 32 KiB of the zygote space. */
    public static final Object[] REFS = new Object[8 * 1024];

    static { MAP.put("a", new Box()); MAP.put("b", new Box()); }

    public static int hot(int x) { return x * 31 + (x >>> 3); }
}
