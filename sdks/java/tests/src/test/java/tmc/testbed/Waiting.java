package tmc.testbed;

import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;

/** Waits for what other processes do. */
public final class Waiting {
    private static final Duration PATIENCE = Duration.ofSeconds(90);

    private Waiting() {
    }

    /** An exception counts as "not yet". */
    public static void eventually(String what, Callable<Boolean> isSo) {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        Exception trouble = null;
        for (int tries = 0; System.nanoTime() - deadline < 0; tries++) {
            try {
                if (isSo.call()) {
                    return;
                }
            } catch (Exception error) {
                trouble = error;
            }
            pause(Duration.ofMillis(Math.min(5 + tries, 50)));
        }
        throw new AssertionError("waited in vain until " + what, trouble);
    }

    public static void pause(Duration time) {
        unchecked(() -> {
            Thread.sleep(time.toMillis());
            return null;
        });
    }

    public static <T> T unchecked(Callable<T> work) {
        try {
            return work.call();
        } catch (Exception error) {
            throw new AssertionError(error);
        }
    }

    /** On a thread of its own. */
    public static <T> Future<T> inBackground(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        thread.start();
        return task;
    }
}
