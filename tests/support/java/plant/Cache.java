package plant;

import java.util.HashMap;

/** The zygote loads this and does not initialise it. Its initialiser makes an object. */
public final class Cache {
    public static final HashMap<String, Long> MAP = new HashMap<>();

    static { MAP.put("start", System.nanoTime()); }
}
