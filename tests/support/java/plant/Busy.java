package plant;

import java.util.Arrays;

/** What a phone's zygote does between forks: it writes, allocates and loads classes. */
public final class Busy {
    public static int requests;
    public static byte[] buffer;

    public static void main(String[] args) throws Exception {
        requests++;
        State.BIG[15 * 1024] = requests;
        State.REFS[7 * 1024 + 512] = State.WRITTEN;
        buffer = new byte[64 * 1024];
        Arrays.fill(buffer, (byte) 1);
        new java.util.concurrent.ConcurrentSkipListMap<String, String>().put("a", "b");
    }
}
