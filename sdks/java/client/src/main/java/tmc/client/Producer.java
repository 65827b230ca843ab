package tmc.client;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Collection;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import tmc.v1.Model;
import tmc.v1.TransactionsOuterClass;
import tmc.v1.TransactionsOuterClass.MessageAck;
import tmc.v1.TransactionsOuterClass.NewTransaction;

/**
 * A session on one stream. Calls from all threads travel together, so make one and share it.
 *
 * <p>A call that fails throws {@link TmcException}, or fails its future with one. An async call never blocks. Futures
 * complete on one thread of the producer's, so hand slow work to an executor of your own.
 */
public final class Producer implements AutoCloseable {
    private final Session session;
    private final String origin;
    private final Duration timeout;

    Producer(Session session, String origin, Duration timeout) {
        this.session = session;
        this.origin = origin;
        this.timeout = timeout;
    }

    /** With the stream and a transaction's id, this is the key of a fence row. */
    public String app() {
        return session.identity().getApp();
    }

    public String stream() {
        return session.identity().getStream();
    }

    public Duration timeout() {
        return timeout;
    }

    /** The same session, with another limit on how long each call may take. */
    public Producer withTimeout(Duration limit) {
        return new Producer(session, origin, TmcClient.checkedTimeout(limit));
    }

    /** Stores messages that cannot be delivered yet, and gives the id. If it fails, run no business transaction. */
    public String prepare(Transaction transaction) {
        return session.await(prepareCall(transaction, false));
    }

    public CompletableFuture<String> prepareAsync(Transaction transaction) {
        return session.submit(prepareCall(transaction, false));
    }

    /** Returns when the commit is on disk. An error does not undo the business transaction: a check-back settles it. */
    public void commit(String id) {
        session.await(decision(id, Verdict.COMMIT));
    }

    public CompletableFuture<Void> commitAsync(String id) {
        return session.submit(decision(id, Verdict.COMMIT));
    }

    /** Call this only when the business transaction surely did not commit, and never will. */
    public void rollback(String id) {
        session.await(decision(id, Verdict.ROLLBACK));
    }

    public CompletableFuture<Void> rollbackAsync(String id) {
        return session.submit(decision(id, Verdict.ROLLBACK));
    }

    /** Returns at once, and logs a failure. {@link Verdict#UNKNOWN} leaves the transaction to a check-back. */
    public void decideInBackground(String id, Verdict verdict) {
        if (Objects.requireNonNull(verdict, "verdict") != Verdict.UNKNOWN) {
            session.submit(decision(id, verdict)).exceptionally(error -> {
                Link.LOG.log(Level.WARNING, "TMC did not confirm the {0} of {1}: {2}", verdict, id, error.getMessage());
                return null;
            });
        }
    }

    /** Stores and commits in one step, and gives the transaction's id. */
    public String send(Transaction transaction) {
        return session.await(prepareCall(transaction, true));
    }

    public CompletableFuture<String> sendAsync(Transaction transaction) {
        return session.submit(prepareCall(transaction, true));
    }

    /**
     * A prepare under a new id, for a business transaction that runs only if this returns. If it fails and may have
     * been stored, it is rolled back, so that it does not hold back its order key until a check-back.
     */
    public String begin(Transaction transaction) {
        if (!transaction.proto().getId().isEmpty()) {
            // Two runs under one id could roll back each other's messages.
            throw new IllegalArgumentException("the SDK makes this transaction's id; give yours as the business key");
        }
        SessionCall<String> call = prepareCall(transaction, false);
        try {
            return session.await(call);
        } catch (TmcException error) {
            if (error.outcome() == TmcException.Outcome.UNKNOWN) {
                decideInBackground(call.transactionId(), Verdict.ROLLBACK);
            }
            throw error;
        }
    }

    /**
     * Prepares the messages, runs the executor on this thread, and tells TMC its verdict. An unknown one is left to a
     * check-back.
     *
     * @throws TmcException {@code executor_failed} if the executor threw, which a check-back settles too. With any
     *     other code the executor never ran.
     */
    public SendResult sendInTransaction(Transaction transaction, TransactionExecutor executor) {
        Objects.requireNonNull(executor, "executor");
        String id = begin(transaction);
        Verdict verdict;
        try {
            verdict = Objects.requireNonNullElse(executor.execute(id), Verdict.UNKNOWN);
        } catch (Exception failure) {
            if (failure instanceof InterruptedException) {
                Thread.currentThread().interrupt();
            }
            String detail = "the executor failed, so a check-back decides: " + failure;
            throw new TmcException("executor_failed", detail, TmcException.Outcome.UNKNOWN, id, failure);
        }
        try {
            if (verdict != Verdict.UNKNOWN) {
                session.await(decision(id, verdict));
            }
            return new SendResult(id, verdict, Optional.empty());
        } catch (TmcException error) {
            Link.LOG.log(Level.WARNING, "TMC did not confirm the {0} of {1}: {2}", verdict, id, error.getMessage());
            return new SendResult(id, verdict, Optional.of(error));
        }
    }

    /** The consumer's own ack, for a route with {@code confirm = "consumer"}. The id is in the header tmc-id. */
    public void ackMessage(String messageId) {
        ackMessage(messageId, null);
    }

    /** The route is needed when several wait for an ack of the message, and may else be null. */
    public void ackMessage(String messageId, String route) {
        session.await(ack(messageId, route));
    }

    public CompletableFuture<Void> ackMessageAsync(String messageId, String route) {
        return session.submit(ack(messageId, route));
    }

    /** All that TMC knows of these transactions, by id. One that was never prepared, or has expired, is left out. */
    public Map<String, Model.Transaction> lookUp(Collection<String> ids) {
        return new LookUp(session.link, stream(), timeout).find(ids);
    }

    /** Turns new calls away, and waits for those under way, but no longer than the client's timeout. */
    @Override
    public void close() {
        session.close();
    }

    private SessionCall<String> prepareCall(Transaction transaction, boolean commit) {
        NewTransaction.Builder request = transaction.proto().toBuilder().setCommit(commit);
        if (request.getId().isEmpty()) {
            request.setId(request.hasFence() ? newFenceId() : UUID.randomUUID().toString());
        }
        if (origin != null) {
            request.setOrigin(origin);
        }
        joinTrace(request, session.link.client.currentTrace());
        return new SessionCall<>(call().setPrepare(request), request.getId(), request.getId(), timeout);
    }

    private static void joinTrace(NewTransaction.Builder request, Map<String, String> context) {
        if (context.isEmpty()) {
            return;
        }
        for (Model.Message.Builder message : request.getMessagesBuilderList()) {
            if (message.getHeadersMap().keySet().stream().noneMatch(name -> name.matches("(?i)trace(parent|state)"))) {
                message.putAllHeaders(context);
            }
        }
    }

    /** The time in milliseconds and 62 random bits. Short ids that ascend cost the fence table's index the least. */
    private static String newFenceId() {
        long random = UUID.randomUUID().getLeastSignificantBits();
        return Long.toString(System.currentTimeMillis(), 32) + Long.toUnsignedString(random, 32);
    }

    private SessionCall<Void> decision(String id, Verdict verdict) {
        var request = verdict == Verdict.COMMIT ? call().setCommit(id) : call().setRollback(id);
        return new SessionCall<>(request, id, null, timeout);
    }

    private SessionCall<Void> ack(String messageId, String route) {
        MessageAck.Builder ack = MessageAck.newBuilder().setId(messageId);
        return new SessionCall<>(call().setAck(route == null ? ack : ack.setRoute(route)), null, null, timeout);
    }

    private static TransactionsOuterClass.Call.Builder call() {
        return TransactionsOuterClass.Call.newBuilder();
    }
}
