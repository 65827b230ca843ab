package tmc.client.jdbc;

import java.sql.Connection;
import java.sql.SQLException;

/**
 * Shows at COMMIT that a transaction is still the one that began. After a deadlock, MySQL silently starts another, in
 * which a later fence row would commit without the earlier work.
 */
public final class BeginMark {
    private static final int MYSQL_NO_SAVEPOINT = 1305;

    private final Sql sql;

    private BeginMark(Sql sql) {
        this.sql = sql;
    }

    /** Before any work. */
    public static BeginMark set(Connection connection) throws SQLException {
        Sql sql = Sql.inTransaction(connection);
        if (sql.isMysql) {
            sql.execute("SAVEPOINT tmc_begin");
        }
        return new BeginMark(sql);
    }

    /** Once, before COMMIT. If it throws, roll back. On PostgreSQL, reading the fence rows shows the same. */
    public void verify(boolean hasFenceRows) throws SQLException {
        try {
            if (sql.isMysql || !hasFenceRows) {
                sql.execute(sql.isMysql ? "RELEASE SAVEPOINT tmc_begin" : "SELECT 1");
            }
        } catch (SQLException error) {
            if (sql.isMysql && error.getErrorCode() == MYSQL_NO_SAVEPOINT) {
                throw Enlistment.refusal("aborted", "a deadlock that was caught, or DDL, has ended it", null, error);
            }
            throw error;
        }
    }
}
