package tmc.client;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import tmc.v1.QueueGrpc;
import tmc.v1.QueueOuterClass.ConsumeReply;
import tmc.v1.QueueOuterClass.ConsumeRequest;
import tmc.v1.QueueOuterClass.OpenConsume;
import tmc.v1.QueueOuterClass.Settle;
import tmc.v1.QueueOuterClass.Settled;

/** A consumer's side of the streaming call. */
final class Feed extends Conversation<SettleCall, ConsumeReply> {
    private static final String STALE = "stale_receipt";

    final Prefetch prefetch;
    private final OpenConsume open;
    /** The first settlement that ever failed to reach the server. */
    private volatile TmcException failure;
    /** When the connection was lost, or null while there is one. */
    private volatile Long outageSince;
    // A frame that is read now cannot have arrived before the earlier of the last two ticks. But it can have lain in
    // the socket ever since, if the process was stopped.
    private long earlierTick = System.nanoTime();
    private long lastTick = earlierTick;

    Feed(TmcClient client, OpenConsume open, int limit, Duration visibility) {
        super(client, QueueGrpc.getConsumeMethod());
        this.open = open;
        prefetch = new Prefetch(limit, visibility, link::wake);
    }

    CompletableFuture<Void> settle(Settle how, Delivery delivery) {
        SettleCall call = new SettleCall(how, delivery, client.timeout(), this::noteFailure);
        intake.add(call);
        return call.future;
    }

    /** Fails once the server has been out of reach for the client's timeout. */
    void checkReach() {
        Long since = outageSince;
        TmcException why = link.trouble();
        if (since != null && why != null && System.nanoTime() - since >= client.timeout().toNanos()) {
            throw TmcException.unavailable(why.detail());
        }
    }

    @Override
    byte[] opening() {
        // With credit in the first frame, the server joins the group or finds the fault before it answers.
        return ConsumeRequest.newBuilder().setOpen(open).setCredit(prefetch.takeCredit()).build().toByteArray();
    }

    @Override
    void opened(ConsumeReply first) {
        if (!first.hasOpened()) {
            throw TmcException.badReply("the server did not open the stream");
        }
        outageSince = null;
        prefetch.connected();
    }

    @Override
    void reply(ConsumeReply reply) {
        if (reply.hasMessages()) {
            prefetch.add(reply.getMessages().getMessagesList(), earlierTick);
            release(prefetch.takeOld(System.nanoTime()));
        } else if (reply.hasSettled()) {
            Settled settled = reply.getSettled();
            TmcException error = settled.hasError() ? TmcException.of(settled.getError()) : null;
            Set<String> stale = new HashSet<>(settled.getStaleList());
            for (SettleCall call : backlog.land(settled.getNumber(), sent -> true)) {
                boolean isStale = error == null && !stale.isEmpty() && stale.contains(call.receipt);
                backlog.take(call, isStale ? new TmcException(STALE, "the receipt holds no message now") : error);
            }
        }
    }

    @Override
    boolean goTogether(SettleCall first, SettleCall next) {
        return first.how.equals(next.how);
    }

    @Override
    byte[] frame(Backlog.Flight<SettleCall> flight) {
        Settle.Builder settle = flight.calls().get(0).how.toBuilder().setNumber(flight.number());
        flight.calls().forEach(call -> settle.addReceipts(call.receipt));
        return ConsumeRequest.newBuilder().setCredit(prefetch.takeCredit()).addSettles(settle).build().toByteArray();
    }

    @Override
    void sendOwn(boolean isEnding) {
        int credit = prefetch.takeCredit();
        if (credit > 0) {
            link.send(ConsumeRequest.newBuilder().setCredit(credit).build().toByteArray());
        }
        if (isEnding && backlog.isAllSent()) {
            // Messages that cross this on the wire are released over the next connection.
            link.openLine().halfClose();
        }
    }

    @Override
    void tick(long now) {
        earlierTick = lastTick;
        lastTick = now;
        release(prefetch.takeOld(now));
        super.tick(now);
    }

    @Override
    void disconnected(TmcException why) {
        outageSince = outageSince == null ? Long.valueOf(System.nanoTime()) : outageSince;
        release(prefetch.disconnected(why));
        super.disconnected(why);
    }

    @Override
    boolean isFinished() {
        return backlog.isEmpty() && link.openLine() == null;
    }

    @Override
    void close() {
        prefetch.close();
        release(prefetch.takeOld(System.nanoTime()));
        super.close();
        if (failure != null) {
            TmcException first = failure;
            failure = null;
            throw first.unknownIf(false);
        }
    }

    /** That spends no attempt. */
    private void release(List<Delivery> deliveries) {
        for (Delivery delivery : deliveries) {
            intake.force(new SettleCall(SettleCall.RELEASE, delivery, client.timeout(), this::noteFailure));
        }
    }

    private void noteFailure(TmcException why) {
        if (failure == null && !why.code().equals(STALE)) {
            Link.LOG.log(Level.WARNING, "settling failed, so messages may come again: {0}", why.getMessage());
            failure = why;
        }
    }
}
