/** Hangs the known graph from a static of the boot image, collects garbage and dumps the heap. */
public class OnArt {
    public static void main(String[] arguments) throws Exception {
        Known.build();
        fixture.Counters.last = new Object[] {Known.root, Known.extras};
        fixture.Mutable.WRITTEN.ref = new Object[] {new int[100], new String("kept")};
        fixture.Mutable.WRITTEN.i = 7;
        fixture.Mutable.WRITTEN.refs[0] = new String("Bearer s3cret");
        Runtime.getRuntime().gc();
        Class.forName("dalvik.system.VMDebug")
            .getMethod("dumpHprofData", String.class)
            .invoke(null, System.getProperty("dump"));
    }
}
