package tmc.client.jdbc;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Objects;
import javax.sql.DataSource;

/** Takes a connection out of auto-commit mode. Closing it rolls back what is open, and never throws. */
final class LocalTransaction implements AutoCloseable {
    static final Logger LOG = System.getLogger("tmc.client.jdbc");

    final Connection connection;
    private final boolean ownsConnection;
    private final boolean wasAutoCommit;
    private boolean hasEnded;

    private LocalTransaction(Connection connection, boolean ownsConnection) throws SQLException {
        this.connection = connection;
        this.ownsConnection = ownsConnection;
        wasAutoCommit = connection.getAutoCommit();
        connection.setAutoCommit(false);
    }

    static LocalTransaction open(DataSource dataSource) throws SQLException {
        Connection connection = dataSource.getConnection();
        try {
            return new LocalTransaction(connection, true);
        } catch (SQLException | RuntimeException error) {
            connection.close();
            throw error;
        }
    }

    /** On a connection that stays another's, and whose transaction ought to have ended. */
    static LocalTransaction after(Connection connection) throws SQLException {
        if (!connection.getAutoCommit()) {
            connection.rollback();
        }
        return new LocalTransaction(connection, false);
    }

    /** The last thing done on it. */
    void commit() throws SQLException {
        connection.commit();
        hasEnded = true;
    }

    @Override
    public void close() {
        try (Connection owned = ownsConnection ? connection : null) {
            if (!hasEnded) {
                connection.rollback();
            }
            // Not after a failed rollback, since it would commit.
            Objects.requireNonNullElse(owned, connection).setAutoCommit(wasAutoCommit);
        } catch (SQLException | RuntimeException error) {
            LOG.log(Level.DEBUG, "a connection could not be reset", error);
        }
    }
}
