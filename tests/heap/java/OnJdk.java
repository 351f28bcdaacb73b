/** Holds the known graph until its input ends. */
public class OnJdk {
    public static void main(String[] arguments) throws Exception {
        Known.build();
        System.out.println("READY");
        System.in.read();
    }
}
