package tmc.client;

import io.grpc.MethodDescriptor;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.TimeUnit;

/**
 * What a producer and a consumer share: calls that go up in numbered frames, and are answered in order.
 * The abstract methods run on the link's thread.
 */
abstract class Conversation<C extends Call<?>, R> {
    final TmcClient client;
    final Link<R> link;
    final Backlog<C> backlog = new Backlog<>();
    final Intake<C> intake;
    volatile boolean isClosing;

    /**
     * The application's callbacks run here, so that they cannot hold up the link. The pool adds a thread only while
     * one of them waits for a future.
     */
    private final ForkJoinPool callbacks = new ForkJoinPool(1, ForkJoinPool.defaultForkJoinWorkerThreadFactory, null,
            true, 0, 256, 1, pool -> true, 1, TimeUnit.MINUTES);

    Conversation(TmcClient client, MethodDescriptor<?, R> method) {
        this.client = client;
        link = new Link<>(client, Wire.encoded(method), this);
        intake = new Intake<>(link::wake);
    }

    /** The first frame of a connection. */
    abstract byte[] opening();

    /** Takes the first reply of a connection. This and {@link #reply} throw to give the connection up. */
    abstract void opened(R first);

    abstract void reply(R reply);

    abstract byte[] frame(Backlog.Flight<C> flight);

    boolean goTogether(C first, C next) {
        return true;
    }

    /** Sends what it has besides calls. Once it is ending, the application makes no more of those. */
    void sendOwn(boolean isEnding) {
    }

    /** Whether a close has nothing more to wait for. */
    boolean isFinished() {
        return backlog.isEmpty();
    }

    /** Sends what is waiting and answers what has ended. The link calls it after anything has happened. */
    final void flush(boolean isEnding) {
        intake.take().forEach(backlog::add);
        if (link.canSend()) {
            for (var flight = backlog.nextFlight(this::goTogether); flight != null;
                    flight = backlog.nextFlight(this::goTogether)) {
                link.send(frame(flight));
            }
            sendOwn(isEnding);
        }
        intake.wakeAt(link.canSend() ? backlog.callsWanted() : Integer.MAX_VALUE);
        answerEnded();
    }

    void tick(long now) {
        intake.take().forEach(backlog::add);
        backlog.sweep(now);
    }

    /** The connection has ended, or could not be made. */
    void disconnected(TmcException why) {
        backlog.disconnected(why);
        if (!why.isPassing()) {
            intake.take().forEach(backlog::add);
            backlog.failWhere(call -> true, () -> why);
        }
    }

    /** The link is ending, so nothing that waits will be answered. */
    void abandon() {
        intake.close();
        intake.take().forEach(backlog::add);
        backlog.failWhere(call -> true, TmcException::closed);
        answerEnded();
        callbacks.shutdown();
    }

    /** Turns new calls away, and waits for the others, but no longer than the client's timeout. */
    void close() {
        intake.close();
        isClosing = true;
        link.finish();
    }

    private void answerEnded() {
        List<C> ended = backlog.takeEnded();
        if (ended.isEmpty()) {
            return;
        }
        long awaitedWeight = 0;
        List<C> async = new ArrayList<>(ended.size());
        for (C call : ended) {
            if (call.isAwaited) {
                awaitedWeight += call.weight();
                call.answer();
            } else {
                async.add(call);
            }
        }
        intake.free(awaitedWeight);
        if (!async.isEmpty()) {
            callbacks.execute(() -> answer(async));
        }
    }

    /** The calls count against the bound until now, so a callback that hangs cannot make answers pile up. */
    private void answer(List<C> calls) {
        long weight = 0;
        for (C call : calls) {
            weight += call.weight();
        }
        intake.free(weight);
        for (C call : calls) {
            call.answer();
        }
    }
}
