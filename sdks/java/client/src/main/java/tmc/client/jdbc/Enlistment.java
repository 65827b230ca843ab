package tmc.client.jdbc;

import java.lang.System.Logger.Level;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import tmc.client.TmcException;
import tmc.client.Transaction;
import tmc.client.Verdict;
import tmc.v1.Model;

/**
 * The messages of one database transaction. Whoever runs that transaction reports each of its steps here, on its
 * thread. Each message follows its fence row: it is committed if, and only if, the row is.
 */
public final class Enlistment {
    /** Far less than a rollback marker stays, so that none that could stop this transaction has been deleted. */
    private static final Duration OLDEST_COMMIT = Duration.ofDays(1);
    /** Well short of the hour after which a commit row can be deleted. */
    private static final Duration ROWS_SURELY_STAY = Duration.ofMinutes(30);
    private static final long RETRY_MILLIS = 100;

    /** One call of {@link #send}. */
    private static final class Sent {
        /** Null if the prepare failed. */
        private String id;
        private Instant at;
        private RuntimeException failure;
        private boolean isUndone;
    }

    private final FencedProducer owner;
    private final Connection connection;
    private final FenceTable table;
    private final List<Sent> sends = new ArrayList<>();
    /** How many sends came before each savepoint. */
    private final Map<Object, Integer> savepoints = new HashMap<>();
    private Exception failedInsert;
    /** The rows as they stood just before COMMIT, or null if that is not known. */
    private Map<String, Verdict> verified;
    private boolean hasEnded;

    Enlistment(FencedProducer owner, Connection connection, FenceTable table) {
        this.owner = owner;
        this.connection = connection;
        this.table = table;
    }

    /**
     * Prepares the messages at TMC, writes their fence row, and gives their transaction's id. If this fails, the
     * database transaction cannot commit, even if the exception is caught.
     *
     * @throws TmcException {@code fenced} if a check-back has rolled the messages back meanwhile
     */
    public String send(Transaction messages) throws SQLException {
        if (hasEnded) {
            throw new IllegalStateException("the database transaction has ended");
        }
        verified = null;
        Sent sent = new Sent();
        sent.at = owner.fence.clock.instant();
        sends.add(sent);
        try {
            sent.id = owner.producer().begin(messages.fence(owner.fence.name));
        } catch (RuntimeException error) {
            sent.failure = error;
            throw error;
        }
        try {
            if (!table.claim(sent.id)) {
                throw refusal("fenced", "a check-back came first and rolled the messages back", sent.id, null);
            }
        } catch (SQLException | RuntimeException error) {
            failedInsert = error;
            throw error;
        }
        return sent.id;
    }

    public void savepoint(Object savepoint) {
        savepoints.put(savepoint, sends.size());
    }

    /** A savepoint that was not reported counts as older than every send. */
    public void rollBackTo(Object savepoint) {
        sends.subList(savepoints.getOrDefault(savepoint, 0), sends.size()).forEach(sent -> sent.isUndone = true);
    }

    /** The last thing before COMMIT. If it throws, roll back. */
    public void beforeCommit() throws SQLException {
        if (failedInsert != null) {
            throw refusal("aborted", "a fence row was refused: " + failedInsert.getMessage(), null, failedInsert);
        }
        // This also fails if PostgreSQL has aborted the transaction, which COMMIT would not tell.
        Map<String, Verdict> rows = table.read(ids());
        for (Sent sent : sends) {
            if (sent.isUndone) {
                continue;
            }
            if (sent.failure != null) {
                throw refusal("aborted", "a send failed: " + sent.failure.getMessage(), null, sent.failure);
            }
            if (rows.get(sent.id) != Verdict.COMMIT) {
                // The work since then would commit without its message.
                throw refusal("aborted", "a fence row is gone, as after a deadlock that was caught", sent.id, null);
            }
            if (isOlder(sent, OLDEST_COMMIT)) {
                throw refusal("aborted", "the messages were prepared over a day ago", sent.id, null);
            }
        }
        verified = rows;
    }

    /** COMMIT has returned. If statements may have run since {@link #beforeCommit}, the rows are read again. */
    public void afterCommit(boolean nothingRanSince) {
        hasEnded = true;
        Optional<Map<String, Verdict>> rows = nothingRanSince && verified != null ? Optional.of(verified) : readBack();
        // Once COMMIT was sent, a row that is missing is the fence's to judge.
        rows.filter(found -> sends.stream().allMatch(sent -> sent.isUndone || found.get(sent.id) == Verdict.COMMIT))
                .ifPresentOrElse(this::follow, () -> afterFailedCommit(true));
    }

    /** COMMIT was never sent. This rolls back, if that is still to do. */
    public void afterRollback() {
        hasEnded = true;
        // The work may have committed by itself, as any DDL statement does on MySQL.
        readBack().ifPresent(this::follow);
    }

    /**
     * COMMIT may have been sent, and failed. This runs the fence, for as long as a call may take, and says what
     * became of the transaction. What stays unknown is left to a check-back.
     *
     * @param holdsConnection whether the connection is not back in its pool yet. It is then tried first, since the
     *     pool may have no other.
     */
    public Verdict afterFailedCommit(boolean holdsConnection) {
        hasEnded = true;
        Map<String, Verdict> verdicts = runFence(holdsConnection);
        askTmc(verdicts);
        verdicts.forEach(owner.producer()::decideInBackground);
        return sends.stream().filter(sent -> !sent.isUndone).map(sent -> verdicts.get(sent.id))
                .filter(verdict -> verdict != null && verdict != Verdict.UNKNOWN).findFirst().orElse(Verdict.UNKNOWN);
    }

    private Optional<Map<String, Verdict>> readBack() {
        if (ids().isEmpty()) {
            return Optional.empty();
        }
        try (LocalTransaction local = LocalTransaction.after(connection)) {
            return Optional.of(owner.table(new Sql(local.connection)).read(ids()));
        } catch (SQLException | RuntimeException error) {
            LocalTransaction.LOG.log(Level.DEBUG, "the fence rows could not be read back", error);
            return Optional.empty();
        }
    }

    private void follow(Map<String, Verdict> rows) {
        ids().forEach(id -> owner.producer().decideInBackground(id, rows.getOrDefault(id, Verdict.ROLLBACK)));
    }

    private Map<String, Verdict> runFence(boolean holdsConnection) {
        long deadline = System.nanoTime() + owner.producer().timeout().toNanos();
        Map<String, Verdict> verdicts = new HashMap<>();
        List<String> open = new ArrayList<>(ids());
        for (int tries = 0; !open.isEmpty() && (tries == 0 || pauseBefore(deadline)); tries++) {
            try (LocalTransaction local = holdsConnection && tries == 0 ? LocalTransaction.after(connection)
                    : LocalTransaction.open(owner.fence.dataSource)) {
                verdicts.putAll(owner.table(new Sql(local.connection)).check(open));
                open.removeIf(verdicts::containsKey);
            } catch (SQLException | RuntimeException error) {
                LocalTransaction.LOG.log(Level.DEBUG, "the fence could not be run", error);
            }
        }
        return verdicts;
    }

    /** After a long pause the commit row may be deleted already, so that the fence says rollback. TMC knows better. */
    private void askTmc(Map<String, Verdict> verdicts) {
        List<String> failed = ids().stream().filter(id -> verdicts.get(id) == Verdict.ROLLBACK).toList();
        try {
            owner.producer().lookUp(failed).forEach((id, known) -> {
                Model.Decision decision = known.getDecision();
                if (decision.getOutcome().equals("commit") && !decision.getDecider().equals("operator")) {
                    verdicts.put(id, Verdict.COMMIT);
                }
            });
        } catch (TmcException unreachable) {
            if (isOlder(sends.get(0), ROWS_SURELY_STAY)) {
                failed.forEach(verdicts::remove);
            }
        }
    }

    private static boolean pauseBefore(long deadline) {
        try {
            Thread.sleep(RETRY_MILLIS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
            return false;
        }
        return deadline - System.nanoTime() > 0;
    }

    List<String> ids() {
        return sends.stream().map(sent -> sent.id).filter(Objects::nonNull).toList();
    }

    private boolean isOlder(Sent sent, Duration age) {
        return sent.at.plus(age).isBefore(owner.fence.clock.instant());
    }

    static TmcException refusal(String code, String why, String id, Exception cause) {
        String detail = "the database transaction must roll back, because " + why;
        return new TmcException(code, detail, TmcException.Outcome.NONE, id, cause);
    }
}
