import android.system.Os;
import java.io.FileDescriptor;
import java.lang.reflect.Method;

/** The app leaves a helper, an orphaned daemon, a zombie fork and a zombie of another program. */
public final class Forks {
    private static final int PR_SET_PDEATHSIG = 1, SIGKILL = 9;

    public static void main(String[] arguments) throws Exception {
        Method fork = Class.forName("Zygote").getDeclaredMethod("fork");
        fork.setAccessible(true);
        FileDescriptor[] silent = Os.pipe(), detached = Os.pipe();
        byte[] one = new byte[1];
        if ((Integer) fork.invoke(null) == 0) Os.read(silent[0], one, 0, 1);
        if ((Integer) fork.invoke(null) == 0) Os.execv("/bin/true", new String[] {"true"});
        if ((Integer) fork.invoke(null) == 0) {
            if ((Integer) fork.invoke(null) == 0) {
                // The runtime's fork makes a child die with its parent.
                Os.prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
                Os.write(detached[1], one, 0, 1);
                Os.read(silent[0], one, 0, 1);
            }
            Os.read(detached[0], one, 0, 1);
            Os.kill(Os.getpid(), SIGKILL);
        }
    }
}
