package tmc.client;

import com.google.protobuf.CodedOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.concurrent.CompletableFuture;
import tmc.v1.TransactionsGrpc;
import tmc.v1.TransactionsOuterClass.Calls;
import tmc.v1.TransactionsOuterClass.OpenSession;
import tmc.v1.TransactionsOuterClass.Results;
import tmc.v1.TransactionsOuterClass.SessionOpened;
import tmc.v1.TransactionsOuterClass.SessionReply;
import tmc.v1.TransactionsOuterClass.SessionRequest;

/** A producer's side of the gRPC session. */
final class Session extends Conversation<SessionCall<?>, SessionReply> {
    /** Protobuf's wire type for a field with a length. */
    private static final int LENGTH_DELIMITED = 2;

    private final OpenSession open;
    /** Null if this producer answers no check-backs. */
    private final CheckBacks checkBacks;
    private volatile SessionOpened opened;

    Session(TmcClient client, OpenSession open, CheckBacks checkBacks) {
        super(client, TransactionsGrpc.getSessionMethod());
        this.open = open;
        this.checkBacks = checkBacks;
    }

    SessionOpened identity() {
        return opened;
    }

    <T> CompletableFuture<T> submit(SessionCall<T> call) {
        intake.add(call);
        return call.future;
    }

    <T> T await(SessionCall<T> call) {
        call.isAwaited = true;
        intake.add(call);
        return call.await();
    }

    @Override
    byte[] opening() {
        // "The only stream" must stay the same one, since its name is in the fence rows.
        OpenSession frame = opened == null ? open : open.toBuilder().setStream(opened.getStream()).build();
        return SessionRequest.newBuilder().setOpen(frame).build().toByteArray();
    }

    @Override
    void opened(SessionReply first) {
        SessionOpened limits = first.getOpened();
        if (limits.getMaxFrameBytes() <= 0 || limits.getMaxFrameCalls() <= 0) {
            throw TmcException.badReply("the server did not open the session");
        }
        opened = limits;
        backlog.limit(limits.getMaxFrameBytes(), limits.getMaxFrameCalls());
    }

    @Override
    void reply(SessionReply reply) {
        if (reply.hasResults()) {
            Results results = reply.getResults();
            var calls = backlog.land(results.getNumber(), sent -> sent.size() == results.getResultsCount());
            for (int at = 0; at < calls.size(); at++) {
                backlog.take(calls.get(at), calls.get(at).errorIn(results.getResults(at)));
            }
        } else if (reply.hasCheck() && checkBacks != null) {
            Line<SessionReply> asker = link.openLine();
            checkBacks.answer(reply.getCheck(), opened).thenAcceptAsync(answer -> {
                // Its number means nothing on a later connection.
                if (link.openLine() == asker) {
                    link.send(SessionRequest.newBuilder().setAnswer(answer).build().toByteArray());
                }
            }, link::run);
        }
    }

    @Override
    byte[] frame(Backlog.Flight<SessionCall<?>> flight) {
        int length = CodedOutputStream.computeUInt64Size(Calls.NUMBER_FIELD_NUMBER, flight.number());
        for (SessionCall<?> call : flight.calls()) {
            length += call.bytes();
        }
        int header = CodedOutputStream.computeUInt32Size(SessionRequest.CALLS_FIELD_NUMBER, length);
        byte[] frame = new byte[header + length];
        CodedOutputStream out = CodedOutputStream.newInstance(frame);
        try {
            out.writeTag(SessionRequest.CALLS_FIELD_NUMBER, LENGTH_DELIMITED);
            out.writeUInt32NoTag(length);
            out.writeUInt64(Calls.NUMBER_FIELD_NUMBER, flight.number());
            for (SessionCall<?> call : flight.calls()) {
                call.writeTo(out);
            }
        } catch (IOException tooShort) {
            throw new UncheckedIOException(tooShort);
        }
        return frame;
    }

    @Override
    void abandon() {
        super.abandon();
        if (checkBacks != null) {
            checkBacks.close();
        }
    }
}
