package tmc.client;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import tmc.v1.QueueOuterClass.Settle;
import tmc.v1.QueueOuterClass.Settlement;

/**
 * A member of a group of the built-in queue. Threads can share it.
 *
 * <p>An ack, nack or release is sent whether or not you wait for its future. Wait to know that it is on disk.
 */
public final class QueueConsumer implements AutoCloseable {
    /** It is within the server's limit in any script. */
    private static final int REASON_CHARS = 250;

    private final Feed feed;

    QueueConsumer(Feed feed) {
        this.feed = feed;
    }

    /** The next message, if one comes within the wait. */
    public Optional<Delivery> receive(Duration wait) {
        return receive(1, wait).stream().findFirst();
    }

    /**
     * Waits for one message, and gives up to {@code max} of those that are here. A short outage only delays messages.
     *
     * @throws TmcException {@code unavailable} if the wait ends empty and the server has been out of reach for the
     *     client's timeout. The consumer goes on reconnecting.
     */
    public List<Delivery> receive(int max, Duration wait) {
        if (max < 1) {
            throw new IllegalArgumentException("max must be above zero");
        }
        try {
            List<Delivery> deliveries = feed.prefetch.take(max, System.nanoTime() + TmcClient.capped(wait).toNanos());
            if (deliveries.isEmpty()) {
                feed.checkReach();
            }
            return deliveries;
        } catch (InterruptedException interrupted) {
            throw TmcException.interrupted();
        }
    }

    /** The message is done with. */
    public CompletableFuture<Void> ack(Delivery delivery) {
        return feed.settle(SettleCall.ACK, delivery);
    }

    /** Spends an attempt. The message returns by the retry policy, and the start of the reason goes on its timeline. */
    public CompletableFuture<Void> nack(Delivery delivery, String reason) {
        return feed.settle(nack(reason).build(), delivery);
    }

    /** Spends an attempt. The message returns after the delay. */
    public CompletableFuture<Void> nack(Delivery delivery, String reason, Duration delay) {
        return feed.settle(nack(reason).setDelay(Wire.text(delay)).build(), delivery);
    }

    /** Gives back a message that was never started on. It returns at once, and no attempt is spent. */
    public CompletableFuture<Void> release(Delivery delivery) {
        return feed.settle(SettleCall.RELEASE, delivery);
    }

    /**
     * Sends the acks that are waiting, and releases the messages that were not handed out. It takes no longer than the
     * client's timeout.
     *
     * @throws TmcException that of the first ack, nack or release that ever failed to reach the server
     */
    @Override
    public void close() {
        feed.close();
    }

    private static Settle.Builder nack(String reason) {
        Settle.Builder nack = Settle.newBuilder().setSettlement(Settlement.SETTLEMENT_NACK);
        return reason == null ? nack : nack.setReason(reason.substring(0, Math.min(reason.length(), REASON_CHARS)));
    }
}
