package tmc.client.jdbc;

import java.lang.System.Logger.Level;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** Deletes a table's old rows in the background: soon after the start, and then every ten minutes. */
final class Pruner {
    private static final long FIRST_AFTER_SECONDS = 1;
    private static final long GAP_SECONDS = 600;

    private final ScheduledExecutorService timer;

    Pruner(String table, Callable<?> prune) {
        timer = Executors.newSingleThreadScheduledExecutor(task -> {
            Thread thread = new Thread(task, "tmc-prune");
            thread.setDaemon(true);
            return thread;
        });
        timer.scheduleWithFixedDelay(() -> run(table, prune), FIRST_AFTER_SECONDS, GAP_SECONDS, TimeUnit.SECONDS);
    }

    void close() {
        timer.shutdownNow();
    }

    private void run(String table, Callable<?> prune) {
        try {
            prune.call();
        } catch (Exception error) {
            if (!timer.isShutdown()) {
                LocalTransaction.LOG.log(Level.WARNING, "old rows of {0} stay for now: {1}", table, error.toString());
            }
        }
    }
}
