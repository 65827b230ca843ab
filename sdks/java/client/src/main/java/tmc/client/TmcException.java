package tmc.client;

import io.grpc.Metadata;
import io.grpc.Status;
import java.util.Optional;
import java.util.Set;
import tmc.v1.Model;

/** Why a call failed, and whether it may have happened all the same. */
public final class TmcException extends RuntimeException {
    private static final long serialVersionUID = 1;
    private static final Set<String> PASSING = Set.of("overloaded", "unavailable", "outcome_unknown", "bad_reply");

    /** Whether a call that failed may have happened. */
    public enum Outcome {
        /** It surely did not happen. */
        NONE,
        /** It may have happened. Repeating it under the same id is safe. */
        UNKNOWN
    }

    private final String code;
    private final String detail;
    private final Outcome outcome;
    private final String state;
    private final String transactionId;

    /** The transaction's id and the cause may be null. */
    public TmcException(String code, String detail, Outcome outcome, String transactionId, Throwable cause) {
        this(code, detail, outcome, null, transactionId, cause);
    }

    TmcException(String code, String detail) {
        this(code, detail, Outcome.NONE, null, null, null);
    }

    private TmcException(String code, String detail, Outcome outcome, String state, String id, Throwable cause) {
        super(detail + " (" + code + (outcome == Outcome.UNKNOWN ? "; it may have happened)" : ")"), cause);
        this.code = code;
        this.detail = detail;
        this.outcome = outcome;
        this.state = state;
        this.transactionId = id;
    }

    /** A stable name: one of the server's, or one of those in docs/java.md. */
    public String code() {
        return code;
    }

    /** For people. The wording may change. */
    public String detail() {
        return detail;
    }

    /** Covers every try that the SDK made: once one of them is unknown, so is the call. */
    public Outcome outcome() {
        return outcome;
    }

    /** The transaction's state, when that is why the call was refused. */
    public Optional<String> state() {
        return Optional.ofNullable(state);
    }

    /** The transaction that the call was about. Give it to {@link Transaction#id} to repeat a send. */
    public Optional<String> transactionId() {
        return Optional.ofNullable(transactionId);
    }

    static TmcException of(Model.Error error) {
        if (error.getCode().isEmpty()) {
            return badReply("the server sent an error without a code");
        }
        Outcome outcome = error.getOutcome().equals("none") ? Outcome.NONE : Outcome.UNKNOWN;
        String state = error.hasState() ? error.getState() : null;
        return new TmcException(error.getCode(), error.getDetail(), outcome, state, null, null);
    }

    static TmcException of(Status status, Metadata trailers) {
        if (status.isOk()) {
            return unavailable("the server ended the stream");
        }
        String code = trailers == null ? null : trailers.get(Wire.header("tmc-code"));
        String outcome = trailers == null ? null : trailers.get(Wire.header("tmc-outcome"));
        if (code == null || outcome == null) {
            Throwable error = status.getCause();
            String cause = error == null ? status.getDescription() : innermost(error).getMessage();
            return unavailable("the connection failed: " + status.getCode() + ": " + cause).unknownIf(true);
        }
        String detail = String.valueOf(status.getDescription());
        return of(Model.Error.newBuilder().setCode(code).setOutcome(outcome).setDetail(detail).build());
    }

    /** A failed handshake says why only there. */
    private static Throwable innermost(Throwable error) {
        return error.getCause() == null ? error : innermost(error.getCause());
    }

    static TmcException unavailable(String detail) {
        return new TmcException("unavailable", detail);
    }

    static TmcException badReply(String detail) {
        return new TmcException("bad_reply", detail, Outcome.UNKNOWN, null, null);
    }

    static TmcException closed() {
        return new TmcException("closed", "this producer or consumer is closed");
    }

    /** The trouble is the latest thing that went wrong, or null. */
    static TmcException deadline(TmcException trouble) {
        String cause = trouble == null ? "the server did not answer" : trouble.detail;
        return new TmcException("deadline_exceeded", "the call ran out of time: " + cause);
    }

    /** Keeps the thread interrupted. */
    static TmcException interrupted() {
        Thread.currentThread().interrupt();
        return new TmcException("interrupted", "the thread was interrupted");
    }

    /** A copy with this thread's stack. It never turns unknown into none. */
    TmcException unknownIf(boolean mayHaveHappened) {
        return about(transactionId, mayHaveHappened);
    }

    TmcException about(String id, boolean mayHaveHappened) {
        return new TmcException(code, detail, mayHaveHappened ? Outcome.UNKNOWN : outcome, state, id, getCause());
    }

    /** Whether the same call may well succeed in a moment. */
    boolean isPassing() {
        return PASSING.contains(code);
    }
}
