/** Dirties about as many pages as an app does. */
public class Scatter {
    public static void main(String[] arguments) {
        for (int row = 0; row < Ballast.ROWS.length; row += 23) Ballast.ROWS[row][7] = 1;
    }
}
