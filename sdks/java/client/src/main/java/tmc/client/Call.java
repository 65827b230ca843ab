package tmc.client;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** One call, from when it is made until its caller has the answer. Once queued, only the link's thread changes it. */
abstract class Call<T> {
    /** What a call costs in memory, apart from its encoding. */
    private static final int OVERHEAD_BYTES = 200;
    /** The link ends a call at its deadline. This is for a link that cannot. */
    private static final long GRACE_NANOS = TimeUnit.SECONDS.toNanos(2);

    final CompletableFuture<T> future = new CompletableFuture<>();
    final long deadline;
    /** Its caller blocks, so no code of the application's hangs on the future. */
    boolean isAwaited;
    /** Some try was sent and has no sure answer. */
    boolean mayHaveHappened;
    int refusals;
    long restsUntil;

    private final T value;
    private boolean hasEnded;
    private TmcException error;

    Call(T value, Duration timeout) {
        this.value = value;
        deadline = System.nanoTime() + timeout.toNanos();
    }

    /** What it adds to a frame. */
    abstract int bytes();

    /** Whether it begins something new, and so gives way to the calls that finish what has begun. */
    boolean begins() {
        return false;
    }

    /** Null if it is about none. */
    String transactionId() {
        return null;
    }

    final int weight() {
        return bytes() + OVERHEAD_BYTES;
    }

    final boolean hasEnded() {
        return hasEnded;
    }

    /** Null is a success. */
    void end(TmcException why) {
        hasEnded = true;
        error = why == null ? null : why.about(transactionId(), mayHaveHappened);
    }

    final void answer() {
        if (error == null) {
            future.complete(value);
        } else {
            future.completeExceptionally(error);
        }
    }

    final T await() {
        try {
            return future.get(deadline + GRACE_NANOS - System.nanoTime(), TimeUnit.NANOSECONDS);
        } catch (ExecutionException failed) {
            throw ((TmcException) failed.getCause()).unknownIf(false);
        } catch (TimeoutException late) {
            throw TmcException.deadline(null).about(transactionId(), true);
        } catch (InterruptedException interrupted) {
            throw TmcException.interrupted().about(transactionId(), true);
        }
    }
}
