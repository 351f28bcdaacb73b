import android.system.Os;
import dalvik.system.ZygoteHooks;
import java.io.*;
import java.lang.reflect.Method;
import java.nio.file.*;

/** A zygote that forks an app for each line "RUNTIME_FLAGS TASKS", and itself runs "zygote TASKS". */
public final class Phone {
    public static void main(String[] args) throws Exception {
        System.loadLibrary("zygotefork");
        Method fork = open("Zygote", "fork"), runAll = open("Tasks", "runAll", String.class);
        ZygoteHooks.startZygoteNoThreadCreation();
        ZygoteHooks.onBeginPreload();
        for (String name : Files.readAllLines(Paths.get(System.getProperty("preloaded")))) {
            try {
                Class.forName(name, true, null);
            } catch (Throwable absent) {
                // Android's zygote passes over these too.
            }
        }
        runAll.invoke(null, "preload,collections");
        ZygoteHooks.onEndPreload();
        ZygoteHooks.gcAndFinalize();
        ZygoteHooks.stopZygoteNoThreadCreation();
        System.out.println("READY");

        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ");
            if (words[0].equals("zygote")) {
                runAll.invoke(null, words[1]);
                System.out.println("DONE");
                continue;
            }
            FileDescriptor[] pipe = Os.pipe();
            ZygoteHooks.preFork();
            int pid = (Integer) fork.invoke(null);
            if (pid == 0) {
                ZygoteHooks.postForkChild(Integer.parseInt(words[0]), false, false, null);
                ZygoteHooks.postForkCommon();
                runAll.invoke(null, words[1]);
                Os.write(pipe[1], new byte[1], 0, 1);
                Thread.sleep(Long.MAX_VALUE);
            }
            ZygoteHooks.postForkCommon();
            Os.close(pipe[1]);
            boolean isUp = Os.read(pipe[0], new byte[1], 0, 1) == 1;
            Os.close(pipe[0]);
            System.out.println((isUp ? "CHILD " : "FAILED ") + pid);
        }
    }

    private static Method open(String owner, String name, Class<?>... types) throws Exception {
        Method method = Class.forName(owner).getDeclaredMethod(name, types);
        method.setAccessible(true);
        return method;
    }
}
