package tmc.client;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.TimeUnit;
import tmc.v1.QueueOuterClass.ReceivedMessage;

/** The messages that wait in a consumer, and the credit that it has given for more. */
final class Prefetch {
    private final int limit;
    private final long halfVisibilityNanos;
    private final Runnable wakeLink;
    private final Deque<Delivery> held = new ArrayDeque<>();
    /** What the server may still push, with the unsent credit. */
    private int credit;
    private int unsentCredit;
    /** For the next receive. */
    private TmcException refusal;
    private boolean isClosed;

    Prefetch(int limit, Duration visibility, Runnable wakeLink) {
        this.limit = limit;
        this.halfVisibilityNanos = visibility.toNanos() / 2;
        this.wakeLink = wakeLink;
        credit = limit;
        unsentCredit = limit;
    }

    /** Hands out up to so many messages, and none if none comes by the deadline. */
    synchronized List<Delivery> take(int max, long deadline) throws InterruptedException {
        while (true) {
            if (isClosed || refusal != null) {
                TmcException error = isClosed ? TmcException.closed() : refusal.unknownIf(false);
                refusal = null;
                throw error;
            }
            long now = System.nanoTime();
            List<Delivery> taken = new ArrayList<>(Math.min(max, held.size()));
            // If the first is too old, the link is about to release it.
            while (taken.size() < max && !held.isEmpty() && !isOld(held.peek(), now)) {
                taken.add(held.poll());
            }
            askForMore();
            if (!taken.isEmpty() || deadline - now <= 0) {
                return taken;
            }
            TimeUnit.NANOSECONDS.timedWait(this, deadline - now);
        }
    }

    /** Only a receive asks, so an idle consumer ends up holding nothing. */
    private void askForMore() {
        int wanted = limit - held.size() - credit;
        if (2 * wanted >= limit) {
            credit += wanted;
            unsentCredit += wanted;
            wakeLink.run();
        }
    }

    synchronized void add(List<ReceivedMessage> messages, long leasedAt) {
        if (messages.size() > credit) {
            throw TmcException.badReply("the server sent more messages than were asked for");
        }
        for (ReceivedMessage message : messages) {
            if (message.getId().isEmpty() || message.getReceipt().isEmpty()) {
                throw TmcException.badReply("the server sent a message without an id or a receipt");
            }
            held.add(new Delivery(message, leasedAt));
            credit--;
        }
        notifyAll();
    }

    synchronized int takeCredit() {
        int taken = isClosed ? 0 : unsentCredit;
        unsentCredit = 0;
        return taken;
    }

    /** Gives up what has used half of its visibility time, which leaves each handler the other half. */
    synchronized List<Delivery> takeOld(long now) {
        List<Delivery> old = new ArrayList<>();
        while (!held.isEmpty() && (isClosed || isOld(held.peek(), now))) {
            old.add(held.poll());
        }
        if (!old.isEmpty()) {
            notifyAll();
        }
        return old;
    }

    /** Gives up all messages: if the server has restarted, their leases are gone and it sends them again. */
    synchronized List<Delivery> disconnected(TmcException why) {
        List<Delivery> all = List.copyOf(held);
        held.clear();
        unsentCredit = credit;
        refusal = why.isPassing() ? null : why;
        notifyAll();
        return all;
    }

    synchronized void connected() {
        refusal = null;
    }

    synchronized void close() {
        isClosed = true;
        notifyAll();
    }

    private boolean isOld(Delivery delivery, long now) {
        return now - delivery.leasedAt() >= halfVisibilityNanos;
    }
}
