package tmc.dubbo;

import java.util.List;

/**
 * What TMC serves. Prepare a message, run the business transaction, then commit or roll back.
 *
 * <p>A null {@code application} stands for the key's, and a null {@code stream} for the application's only one. After
 * a {@link TmcException} the call did not happen. After Dubbo's {@code RpcException} it may have.
 */
public interface MessageService {
    /** Stores the message, undeliverable, and returns its {@link Message#getId() id}. Safe to repeat. */
    String prepare(Message message) throws TmcException;

    /**
     * Stores messages that share one outcome, and returns the first one's id. They must agree on application, stream,
     * business key and order key.
     */
    String prepareAll(List<? extends Message> messages) throws TmcException;

    /** Safe to repeat. If it is lost, a check-back settles the transaction. */
    void commit(String application, String stream, String id) throws TmcException;

    /** Call it only when the business transaction surely did not commit. Safe to repeat. */
    void rollback(String application, String stream, String id) throws TmcException;

    /** The transaction with its messages and their payloads. */
    Transaction get(String application, String stream, String id) throws TmcException;

    /** Newest first, and without payloads. */
    Page list(Query query) throws TmcException;

    /** Commits in an operator's name. This and the calls below return the transaction's new state. */
    String forceCommit(Operation operation) throws TmcException;

    /** Rolls back in an operator's name. */
    String forceRollback(Operation operation) throws TmcException;

    /** Sends the dead deliveries again or, if there are none, the delivered ones. */
    String resend(Operation operation) throws TmcException;

    /** Stops retrying the pending deliveries. */
    String markDead(Operation operation) throws TmcException;

    /** Gives up on the dead deliveries. */
    String discard(Operation operation) throws TmcException;

    /** Makes a check-back due now. */
    String check(Operation operation) throws TmcException;

    /** Settles a conflict by sending its messages as a new transaction. */
    String release(Operation operation) throws TmcException;

    /** Settles a conflict by leaving the decision as it is. */
    String dismiss(Operation operation) throws TmcException;

    /** Removes a finished transaction, or with {@code force} any, and returns it as it was. */
    Transaction delete(Operation operation) throws TmcException;

    /** Starts resending all that is dead in a stream, or on one route. It takes no id, and returns the job's. */
    long resendDead(Operation operation) throws TmcException;
}
