package tmc.client.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Objects;
import java.util.Set;
import javax.sql.DataSource;

/**
 * Makes a message take effect once, however often it arrives: a row of tmc_inbox with its id commits together with
 * the consumer's work. Ack the message afterwards. Make one for each consumer, and share it between threads.
 */
public final class Inbox implements AutoCloseable {
    /** The header that has the message's id, at every destination. */
    public static final String ID_HEADER = "tmc-id";
    public static final Duration DEFAULT_RETENTION = Duration.ofDays(7);

    private static final int LONGEST_KEY_BYTES = 255;
    private static final Duration LONGEST_RETENTION = Duration.ofDays(36_500);
    private static final int PRUNE_PAGE = 500;
    private static final String OF_CONSUMER = " FROM tmc_inbox WHERE consumer = ?";

    /** What a message causes. It neither commits nor rolls back. */
    @FunctionalInterface
    public interface Work<E extends Exception> {
        void run(Connection connection) throws SQLException, E;
    }

    private final String consumer;
    private final DataSource dataSource;
    private final Duration retention;
    private final Pruner pruner;

    /** All instances of a consumer use the same name. Consumers with different names each handle a message once. */
    public Inbox(String consumer, DataSource dataSource) {
        this(consumer, dataSource, DEFAULT_RETENTION);
    }

    /** Rows are deleted in the background once they are this old. A duplicate that comes later is handled again. */
    public Inbox(String consumer, DataSource dataSource, Duration retention) {
        if (retention.toSeconds() < 1 || retention.compareTo(LONGEST_RETENTION) > 0) {
            throw new IllegalArgumentException("the inbox's retention must be from a second to 100 years");
        }
        this.consumer = checked("the consumer's name", consumer);
        this.dataSource = Objects.requireNonNull(dataSource, "dataSource");
        this.retention = retention;
        pruner = new Pruner("tmc_inbox", this::prune);
    }

    /**
     * Runs the work in a transaction of its own, unless the message was handled before. After an exception, let the
     * message come again.
     *
     * @return false for a duplicate
     */
    public <E extends Exception> boolean handle(String messageId, Work<E> work) throws SQLException, E {
        try (LocalTransaction local = LocalTransaction.open(dataSource)) {
            boolean isNew = handle(local.connection, messageId, work);
            local.commit();
            return isNew;
        }
    }

    /** For the id as a Kafka header has it. */
    public <E extends Exception> boolean handle(byte[] messageId, Work<E> work) throws SQLException, E {
        return handle(messageId == null ? null : new String(messageId, UTF_8), work);
    }

    /**
     * The same, within a transaction that you run and must roll back after an exception. If another is handling the
     * same message, this waits for its end.
     */
    public <E extends Exception> boolean handle(Connection connection, String messageId, Work<E> work)
            throws SQLException, E {
        Sql sql = Sql.inTransaction(connection);
        if (!claim(sql, checked("the message's id (the header " + ID_HEADER + ")", messageId))) {
            return false;
        }
        work.run(connection);
        // If the work caught an error that ended the transaction, COMMIT would not tell, and the message would be lost.
        if (sql.query("SELECT 1" + OF_CONSUMER + " AND id = ?", consumer, messageId).isEmpty()) {
            throw new SQLException("the transaction was rolled back while the message was being handled", "40000");
        }
        return true;
    }

    /** Deletes this consumer's old rows now, and says how many. It also happens by itself. */
    public long prune() throws SQLException {
        long deleted = 0;
        while (!Thread.currentThread().isInterrupted()) {
            try (LocalTransaction local = LocalTransaction.open(dataSource)) {
                Sql sql = new Sql(local.connection);
                String old = OF_CONSUMER + " AND " + sql.olderThan(retention);
                // By id, since a DELETE by age would lock the gaps that consumers insert into.
                Set<String> ids = sql.queryIds("1" + old + " LIMIT " + PRUNE_PAGE, consumer).keySet();
                if (ids.isEmpty()) {
                    break;
                }
                sql.connection.commit();
                sql.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED");
                int page = sql.update("DELETE" + old + " AND id IN (" + Sql.marks(ids) + ")", consumer, ids);
                local.commit();
                if (page == 0) {
                    break;
                }
                deleted += page;
            }
        }
        return deleted;
    }

    /** Stops the pruning. */
    @Override
    public void close() {
        pruner.close();
    }

    private boolean claim(Sql sql, String messageId) throws SQLException {
        String insert = "INSERT INTO tmc_inbox (consumer, id) VALUES (?, ?)";
        try {
            // On PostgreSQL a duplicate key would abort the transaction. MySQL's IGNORE would hide other errors.
            return sql.update(sql.isMysql ? insert : insert + " ON CONFLICT DO NOTHING", consumer, messageId) == 1;
        } catch (SQLException error) {
            if (sql.isMysql && sql.isDuplicate(error)) {
                return false;
            }
            throw error;
        }
    }

    private static String checked(String what, String key) {
        if (key == null || key.isEmpty() || key.getBytes(UTF_8).length > LONGEST_KEY_BYTES) {
            throw new IllegalArgumentException(what + " is missing, or longer than " + LONGEST_KEY_BYTES + " bytes");
        }
        return key;
    }
}
