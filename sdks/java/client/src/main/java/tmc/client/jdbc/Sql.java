package tmc.client.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.Collection;
import java.util.Collections;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Statements on one connection, in its database's dialect. Values only ever travel as parameters. */
final class Sql {
    private static final int MYSQL_DUPLICATE = 1062;
    private static final int MYSQL_LOCK_TIMEOUT = 1205;
    private static final int MYSQL_DEADLOCK = 1213;

    final Connection connection;
    final boolean isMysql;

    Sql(Connection connection) throws SQLException {
        this.connection = connection;
        String product = connection.getMetaData().getDatabaseProductName();
        isMysql = product.equals("MySQL") || product.equals("MariaDB");
        if (!isMysql && !product.equals("PostgreSQL")) {
            throw new SQLException("the fence and the inbox need PostgreSQL, MySQL or MariaDB, not " + product);
        }
    }

    /** For a row that must share the fate of the application's work. */
    static Sql inTransaction(Connection connection) throws SQLException {
        if (connection.getAutoCommit()) {
            throw new IllegalStateException("the connection is in auto-commit mode, so it has no transaction to join");
        }
        return new Sql(connection);
    }

    /** The parameters of an IN list. */
    static String marks(Collection<?> values) {
        return String.join(", ", Collections.nCopies(values.size(), "?"));
    }

    /** A condition on created_at, by the database's clock. */
    String olderThan(Duration age) {
        return isMysql ? "created_at < FROM_UNIXTIME(GREATEST(0, UNIX_TIMESTAMP() - " + age.toSeconds() + "))"
                : "created_at < now() - interval '" + age.toSeconds() + " seconds'";
    }

    boolean isDuplicate(SQLException error) {
        return isMysql ? error.getErrorCode() == MYSQL_DUPLICATE : "23505".equals(error.getSQLState());
    }

    /** Whether another transaction holds the row. */
    boolean isLocked(SQLException error) {
        return isMysql ? error.getErrorCode() == MYSQL_LOCK_TIMEOUT || error.getErrorCode() == MYSQL_DEADLOCK
                : "55P03".equals(error.getSQLState()) || "40P01".equals(error.getSQLState());
    }

    void execute(String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.execute(sql);
        }
    }

    /** A parameter is a string, or a collection of them. */
    int update(String sql, Object... parameters) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            bind(statement, parameters);
            return statement.executeUpdate();
        }
    }

    /** The last column by the first, in the rows' order. */
    Map<String, String> query(String sql, Object... parameters) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            bind(statement, parameters);
            try (ResultSet rows = statement.executeQuery()) {
                Map<String, String> found = new LinkedHashMap<>();
                while (rows.next()) {
                    found.put(rows.getString(1), rows.getString(rows.getMetaData().getColumnCount()));
                }
                return found;
            }
        }
    }

    /** As {@link #query}, for rows that are keyed by an id. */
    Map<String, String> queryIds(String sql, Object... parameters) throws SQLException {
        if (!isMysql) {
            return query("SELECT id, " + sql, parameters);
        }
        // The column holds bytes, which a driver would read in the connection's charset.
        Map<String, String> found = new LinkedHashMap<>();
        query("SELECT HEX(id), " + sql, parameters)
                .forEach((hex, value) -> found.put(new String(HexFormat.of().parseHex(hex), UTF_8), value));
        return found;
    }

    private void bind(PreparedStatement statement, Object... parameters) throws SQLException {
        int place = 0;
        for (Object parameter : parameters) {
            for (Object value : parameter instanceof Collection<?> values ? values : List.of(parameter)) {
                if (isMysql) {
                    statement.setBytes(++place, ((String) value).getBytes(UTF_8));
                } else {
                    statement.setString(++place, (String) value);
                }
            }
        }
    }
}
