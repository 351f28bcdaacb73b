package plant;

public final class Write {
    public static void main(String[] args) throws Exception {
        State.hits = 1001;
        State.total = 0x1122334455667788L;
        State.last = new Object();
        State.WRITTEN.count = -11;
        State.WRITTEN.ref = State.UNTOUCHED;
        State.WRITTEN.cells[5] = 555;
        State.MAP.get("b").stamp = 1L << 40;
        State.BIG[5000] = 7;
        State.REFS[3000] = State.UNTOUCHED;
        System.identityHashCode(State.HASHED);
        synchronized (State.INFLATED) { State.INFLATED.wait(1); }
        // These two copy a page and change no byte.
        synchronized (State.LOCKED) { State.RESTORED.count = 99; }
        State.RESTORED.count = 0;
        if (Late.get() != 42 || Cache.MAP.isEmpty()) throw new AssertionError();
    }
}
