import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.LongStream;

/** Hands out numbered bodies, and ticks them off where they arrive. */
final class Ledger {
    private static final int BODY_BYTES = 256;
    /** Commits are one-way, so nothing else keeps the producer from outrunning the server. */
    private static final int UNDER_WAY = 20_000;

    private final Semaphore room = new Semaphore(UNDER_WAY);
    private final AtomicInteger numbers = new AtomicInteger();
    private final BitSet arrived = new BitSet();
    private LongStream.Builder journeys = LongStream.builder();
    private int duplicates;

    byte[] issue() {
        room.acquireUninterruptibly();
        var body = ByteBuffer.allocate(BODY_BYTES);
        ThreadLocalRandom.current().nextBytes(body.array());
        return body.putLong(System.nanoTime()).putInt(numbers.getAndIncrement()).array();
    }

    /** For a body whose send failed. */
    void cancel() {
        room.release();
    }

    synchronized void tickOff(byte[] bytes) {
        var body = ByteBuffer.wrap(bytes);
        long journey = System.nanoTime() - body.getLong();
        int number = body.getInt();
        if (arrived.get(number)) {
            duplicates++;
        } else {
            arrived.set(number);
            journeys.add(journey);
            room.release();
        }
    }

    /** The nanoseconds that each first arrival since the last call took from its issue. */
    synchronized LongStream takeJourneys() {
        LongStream taken = journeys.build();
        journeys = LongStream.builder();
        return taken;
    }

    synchronized int duplicates() {
        return duplicates;
    }

    /** Waits for what is under way, and says how many did not come. */
    int missing() throws InterruptedException {
        if (room.tryAcquire(UNDER_WAY, 20, TimeUnit.SECONDS)) {
            room.release(UNDER_WAY);
        }
        return UNDER_WAY - room.availablePermits();
    }
}
