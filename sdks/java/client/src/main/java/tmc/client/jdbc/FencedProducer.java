package tmc.client.jdbc;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import javax.sql.DataSource;
import tmc.client.Producer;
import tmc.client.TmcException;
import tmc.client.Verdict;
import tmc.v1.Model;

/** Runs database transactions whose messages are sent if, and only if, they commit. Make one, and share it. */
public final class FencedProducer implements AutoCloseable {
    private static final Duration COMMIT_ROWS_STAY = Duration.ofHours(1);
    private static final Duration ROLLBACK_ROWS_STAY = Duration.ofDays(30);
    /** When a transaction that TMC does not know counts as finished and expired. */
    private static final Duration SURELY_EXPIRED = Duration.ofDays(30);
    private static final int PRUNE_PAGE = 200;

    /** The body of a transaction. */
    @FunctionalInterface
    public interface Work<T, E extends Exception> {
        T run(FencedTransaction transaction) throws SQLException, E;
    }

    final Fence fence;
    private final Producer producer;
    private final Pruner pruner;

    FencedProducer(Fence fence, Producer producer) {
        this.fence = fence;
        this.producer = producer;
        pruner = fence.answersChecks ? new Pruner("tmc_fence", this::prune) : null;
    }

    /** For the calls that need no fence. */
    public Producer producer() {
        return producer;
    }

    public DataSource dataSource() {
        return fence.dataSource;
    }

    /**
     * Runs the work in a transaction of its own, and commits it unless the work throws. If this returns, the
     * transaction has committed and its messages will be sent.
     *
     * @throws TmcException {@code commit_unknown} if the transaction may have committed, and a check-back will find
     *     out. After any other exception it has not, unless the work did so itself, as DDL does on MySQL.
     */
    public <T, E extends Exception> T transaction(Work<T, E> work) throws SQLException, E {
        T value;
        Enlistment enlistment;
        SQLException commitError;
        try (LocalTransaction local = LocalTransaction.open(fence.dataSource)) {
            BeginMark mark = BeginMark.set(local.connection);
            enlistment = enlist(local.connection);
            try {
                value = work.run(new FencedTransaction(local.connection, enlistment));
                mark.verify(!enlistment.ids().isEmpty());
                enlistment.beforeCommit();
            } catch (Throwable failure) {
                enlistment.afterRollback();
                throw failure;
            }
            try {
                local.commit();
                enlistment.afterCommit(true);
                return value;
            } catch (SQLException error) {
                commitError = error;
            } catch (RuntimeException error) {
                commitError = new SQLException("the driver failed during COMMIT", error);
            }
        }
        Verdict verdict = enlistment.afterFailedCommit(false);
        if (verdict == Verdict.COMMIT) {
            return value;
        }
        if (verdict == Verdict.ROLLBACK || isRefusal(commitError)) {
            throw commitError;
        }
        String detail = "COMMIT failed, and whether it worked could not be found out: " + commitError.getMessage();
        throw new TmcException("commit_unknown", detail, TmcException.Outcome.UNKNOWN, null, commitError);
    }

    /** Joins a transaction that a framework runs on this fence's database. See {@link BeginMark}. */
    public Enlistment enlist(Connection connection) throws SQLException {
        return new Enlistment(this, connection, table(Sql.inTransaction(connection)));
    }

    /**
     * Deletes the stream's old fence rows now, and says how many. A commit row goes an hour after TMC has the
     * decision, and a rollback row after 30 days. It happens by itself, unless TMC checks this database.
     */
    public long prune() throws SQLException {
        long deleted = 0;
        String afterId = "";
        while (!Thread.currentThread().isInterrupted()) {
            Map<String, Verdict> rows;
            try (LocalTransaction local = LocalTransaction.open(fence.dataSource)) {
                rows = table(new Sql(local.connection))
                        .oldRows(afterId, COMMIT_ROWS_STAY, ROLLBACK_ROWS_STAY, PRUNE_PAGE);
            }
            if (rows.isEmpty()) {
                break;
            }
            deleted += prune(rows);
            afterId = List.copyOf(rows.keySet()).get(rows.size() - 1);
        }
        return deleted;
    }

    /** Waits for the decisions that are on their way, but no longer than the client's timeout. */
    @Override
    public void close() {
        if (pruner != null) {
            pruner.close();
        }
        producer.close();
    }

    FenceTable table(Sql sql) {
        return new FenceTable(sql, producer.app(), producer.stream());
    }

    private int prune(Map<String, Verdict> rows) throws SQLException {
        List<String> commits = idsWith(rows, Verdict.COMMIT);
        Map<String, Model.Transaction> known = producer.lookUp(commits);
        List<String> settled = known.keySet().stream().filter(id -> isLongSettled(known.get(id))).toList();
        List<String> unknown = commits.stream().filter(id -> !known.containsKey(id)).toList();
        try (LocalTransaction local = LocalTransaction.open(fence.dataSource)) {
            FenceTable table = table(new Sql(local.connection));
            int deleted = table.delete(settled, COMMIT_ROWS_STAY) + table.delete(unknown, SURELY_EXPIRED)
                    + table.delete(idsWith(rows, Verdict.ROLLBACK), ROLLBACK_ROWS_STAY);
            local.commit();
            return deleted;
        }
    }

    private boolean isLongSettled(Model.Transaction transaction) {
        return transaction.hasDecision() && !transaction.getConflict()
                && Instant.parse(transaction.getDecision().getAt()).plus(COMMIT_ROWS_STAY)
                        .isBefore(fence.clock.instant());
    }

    private static List<String> idsWith(Map<String, Verdict> rows, Verdict verdict) {
        return rows.keySet().stream().filter(id -> rows.get(id) == verdict).toList();
    }

    /** A broken constraint, a serialization failure or a deadlock: the database itself said no. */
    private static boolean isRefusal(SQLException error) {
        return String.valueOf(error.getSQLState()).matches("23...|40001|40P01");
    }
}
