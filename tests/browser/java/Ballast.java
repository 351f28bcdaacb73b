/** Gives the zygote's heap about as many pages as a phone's boot image and heap have together. */
public class Ballast {
    static final int[][] ROWS = new int[7000][1020];

    public static void main(String[] arguments) {}
}
