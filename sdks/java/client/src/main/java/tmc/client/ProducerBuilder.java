package tmc.client;

import java.util.Collections;
import java.util.Objects;
import tmc.v1.TransactionsOuterClass.OpenSession;

/** Made by {@link TmcClient#producer}. */
public final class ProducerBuilder {
    private static final int FENCED_BATCH = 100;

    private final TmcClient client;
    private final OpenSession.Builder open = OpenSession.newBuilder();
    private String origin;
    private BatchChecker checker;
    private String fence;
    private int checkConcurrency;

    ProducerBuilder(TmcClient client) {
        this.client = client;
    }

    /** By default, the application's only stream. */
    public ProducerBuilder stream(String stream) {
        open.setStream(stream);
        return this;
    }

    /** Names this host in each transaction, for operators and checkers. */
    public ProducerBuilder origin(String host) {
        origin = Objects.requireNonNull(host, "origin");
        return this;
    }

    /**
     * Answers check-backs from the moment the producer connects. A commit acts at once. A rollback counts only after
     * the stream's {@code max_transaction_time}, since the business transaction may just be slow.
     */
    public ProducerBuilder checker(Checker each) {
        Objects.requireNonNull(each, "checker");
        checker = checks -> Collections.singletonMap(checks.get(0).id(), each.check(checks.get(0)));
        fence = null;
        return this;
    }

    /**
     * A checker whose rollback acts at once, for the transactions that name this fence. It must insert the rollback
     * markers and read the rows back, as {@link tmc.client.jdbc.Fence} does for JDBC.
     */
    public ProducerBuilder fencedChecker(String name, BatchChecker batch) {
        checker = Objects.requireNonNull(batch, "checker");
        fence = Objects.requireNonNull(name, "fence");
        return this;
    }

    /** How many checks may run at once: by default 16, or 2 batches for a fenced checker. */
    public ProducerBuilder checkConcurrency(int checks) {
        if (checks < 1) {
            throw new IllegalArgumentException("checkConcurrency must be above zero");
        }
        checkConcurrency = checks;
        return this;
    }

    /** Gives the checker each transaction's messages. */
    public ProducerBuilder checkWithMessages() {
        open.setCheckMessages(true);
        return this;
    }

    /** Keeps trying until the client's timeout. A refusal, such as a wrong key, ends it at once. */
    public Producer connect() {
        CheckBacks checkBacks = null;
        if (checker != null) {
            int threads = checkConcurrency > 0 ? checkConcurrency : fence == null ? 16 : 2;
            checkBacks = new CheckBacks(checker, fence == null ? 1 : FENCED_BATCH, fence, threads);
        }
        Session session = new Session(client, open.setChecker(checker != null).build(), checkBacks);
        session.link.start();
        return new Producer(session, origin, client.timeout());
    }
}
