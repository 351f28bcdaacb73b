package plant;

/** Run before the fork. */
public final class Warm {
    public static void main(String[] args) throws Exception {
        ClassLoader loader = Warm.class.getClassLoader();
        for (String name : new String[] {"State", "Nothing", "Write", "Spread", "Jit", "Busy", "Read"}) Class.forName("plant." + name, true, loader);
        Class.forName("plant.Late", false, loader);
        Class.forName("plant.Cache", false, loader);
    }
}
