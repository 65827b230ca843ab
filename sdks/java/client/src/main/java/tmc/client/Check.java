package tmc.client;

import java.time.Instant;
import java.util.List;
import java.util.Optional;
import tmc.v1.Model;
import tmc.v1.TransactionsOuterClass.SessionOpened;
import tmc.v1.TransactionsOuterClass.Undecided;

/** A transaction that TMC asks about. It may be any producer's on the stream. */
public final class Check {
    private final SessionOpened session;
    private final Undecided transaction;

    Check(SessionOpened session, Undecided transaction) {
        this.session = session;
        this.transaction = transaction;
    }

    public String app() {
        return session.getApp();
    }

    public String stream() {
        return session.getStream();
    }

    public String id() {
        return transaction.getId();
    }

    public Optional<String> businessKey() {
        return Optional.of(transaction).filter(Undecided::hasBusinessKey).map(Undecided::getBusinessKey);
    }

    public Optional<String> origin() {
        return Optional.of(transaction).filter(Undecided::hasOrigin).map(Undecided::getOrigin);
    }

    /** By the server's clock. */
    public Instant preparedAt() {
        return Instant.parse(transaction.getPreparedAt());
    }

    public List<String> topics() {
        return transaction.getTopicsList();
    }

    /** Empty without {@link ProducerBuilder#checkWithMessages}. */
    public List<Model.Message> messages() {
        return transaction.getMessagesList();
    }
}
