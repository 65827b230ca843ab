package tmc.client;

import com.google.protobuf.CodedOutputStream;
import java.io.IOException;
import java.time.Duration;
import tmc.v1.TransactionsOuterClass;
import tmc.v1.TransactionsOuterClass.CallResult;
import tmc.v1.TransactionsOuterClass.Calls;

/** A prepare, a decision or an ack by message id. */
final class SessionCall<T> extends Call<T> {
    /** What a success must say. */
    private enum Goal { PREPARED, COMMITTED, ROLLED_BACK }

    private final String id;
    private final Goal goal;
    private final boolean isPrepare;
    private final int bytes;
    private byte[] encoded;

    /** The id is the transaction's, or null. */
    SessionCall(TransactionsOuterClass.Call.Builder builder, String id, T value, Duration timeout) {
        super(value, timeout);
        TransactionsOuterClass.Call request = builder.build();
        this.id = id;
        isPrepare = request.hasPrepare();
        if (isPrepare && !request.getPrepare().getCommit()) {
            goal = Goal.PREPARED;
        } else {
            goal = request.hasRollback() ? Goal.ROLLED_BACK : Goal.COMMITTED;
        }
        encoded = request.toByteArray();
        bytes = CodedOutputStream.computeByteArraySize(Calls.CALLS_FIELD_NUMBER, encoded);
    }

    void writeTo(CodedOutputStream frame) throws IOException {
        frame.writeByteArray(Calls.CALLS_FIELD_NUMBER, encoded);
    }

    /** Null if the result is a success. */
    TmcException errorIn(CallResult result) {
        if (result.hasError()) {
            return TmcException.of(result.getError());
        }
        Goal reached = switch (result.getState()) {
            case STATE_PREPARED, STATE_IN_DOUBT -> Goal.PREPARED;
            case STATE_COMMITTED, STATE_DEAD, STATE_DELIVERED, STATE_DISCARDED -> Goal.COMMITTED;
            case STATE_ROLLED_BACK -> Goal.ROLLED_BACK;
            default -> null;
        };
        return reached == goal ? null : TmcException.badReply("the reply has the wrong state: " + result.getState());
    }

    @Override
    int bytes() {
        return bytes;
    }

    @Override
    boolean begins() {
        return isPrepare;
    }

    @Override
    String transactionId() {
        return id;
    }

    @Override
    void end(TmcException why) {
        super.end(why);
        encoded = null;
    }
}
