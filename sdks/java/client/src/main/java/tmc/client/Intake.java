package tmc.client;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Where callers' threads leave calls for the link's thread. It bounds the memory of all unanswered calls. */
final class Intake<C extends Call<?>> {
    private static final long BEGINNINGS_WAIT_AT = 48 << 20;
    /** Higher, so that what has begun can finish. */
    private static final long ALL_WAIT_AT = 64 << 20;

    private final Runnable wakeLink;
    private List<C> incoming = new ArrayList<>();
    private long weight;
    private int wakeAt = Integer.MAX_VALUE;
    private boolean isClosed;

    Intake(Runnable wakeLink) {
        this.wakeLink = wakeLink;
    }

    /** Only a caller that blocks anyway waits for room. */
    void add(C call) {
        TmcException refusal;
        boolean wakes = false;
        synchronized (this) {
            refusal = findRoom(call);
            if (refusal == null) {
                weight += call.weight();
                incoming.add(call);
                wakes = isDue();
            }
        }
        if (refusal != null) {
            call.end(refusal);
            call.answer();
        } else if (wakes) {
            wakeLink.run();
        }
    }

    private TmcException findRoom(C call) {
        while (!isClosed && weight >= (call.begins() ? BEGINNINGS_WAIT_AT : ALL_WAIT_AT)) {
            long left = call.deadline - System.nanoTime();
            if (!call.isAwaited || left <= 0) {
                return new TmcException("overloaded", "too many calls are waiting in this producer or consumer");
            }
            try {
                TimeUnit.NANOSECONDS.timedWait(this, left);
            } catch (InterruptedException interrupted) {
                return TmcException.interrupted();
            }
        }
        return isClosed ? TmcException.closed() : null;
    }

    private boolean isDue() {
        boolean isDue = incoming.size() >= wakeAt;
        if (isDue) {
            wakeAt = Integer.MAX_VALUE;
        }
        return isDue;
    }

    /** For the link's own calls, which are bounded by other means and go on during a close. */
    synchronized void force(C call) {
        weight += call.weight();
        incoming.add(call);
    }

    synchronized List<C> take() {
        if (incoming.isEmpty()) {
            return List.of();
        }
        List<C> taken = incoming;
        incoming = new ArrayList<>(taken.size());
        return taken;
    }

    /** Asks to be woken once this many calls have come. */
    synchronized void wakeAt(int calls) {
        wakeAt = calls;
        if (isDue()) {
            wakeLink.run();
        }
    }

    synchronized void free(long freed) {
        weight -= freed;
        notifyAll();
    }

    synchronized void close() {
        isClosed = true;
        notifyAll();
    }
}
