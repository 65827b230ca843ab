package tmc.testbed;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** A database of one test's own. The code under test gets a pool into which faults can be put. */
public final class Database implements AutoCloseable {
    public final String jdbcUrl;
    public final String tmcUrl;
    public final Faults faults;
    public final HikariDataSource pool = new HikariDataSource();
    /** For the test itself: on connections of its own, in auto-commit mode. */
    public final JdbcTemplate sql;
    private final HikariDataSource ownPool = new HikariDataSource();

    public Database(String jdbcUrl, String tmcUrl) {
        this.jdbcUrl = jdbcUrl;
        this.tmcUrl = tmcUrl;
        faults = new Faults(new DriverManagerDataSource(jdbcUrl));
        pool.setDataSource(faults);
        pool.setMinimumIdle(0);
        pool.setConnectionTimeout(5000);
        ownPool.setJdbcUrl(jdbcUrl);
        ownPool.setMinimumIdle(0);
        sql = new JdbcTemplate(ownPool);
    }

    /** The work of most tests: one row of the table "payments". */
    public static void pay(Connection connection, String name) throws SQLException {
        try (PreparedStatement insert = connection.prepareStatement("INSERT INTO payments VALUES (?)")) {
            insert.setString(1, name);
            insert.executeUpdate();
        }
    }

    public Database withPayments() {
        sql.execute("CREATE TABLE payments (name varchar(100) PRIMARY KEY)");
        return this;
    }

    public List<String> payments() {
        return sql.queryForList("SELECT name FROM payments ORDER BY name", String.class);
    }

    public void script(String statements) {
        Stream.of(statements.replaceAll("(?m)^\\s*--.*$", "").split(";")).filter(text -> !text.isBlank())
                .forEach(sql::execute);
    }

    public int count(String rows) {
        return sql.queryForObject("SELECT count(*) FROM " + rows, Integer.class);
    }

    /**
     * Makes the database end this connection's transaction with an error, which is then swallowed. On MySQL only a
     * deadlock does that.
     */
    public void abortTransaction(Connection victim) throws Exception {
        try (Statement statement = victim.createStatement()) {
            if (jdbcUrl.contains("postgresql")) {
                assertThrows(SQLException.class, () -> statement.execute("SELECT 1 / 0"));
                return;
            }
            try (Connection rival = ownPool.getConnection()) {
                rival.setAutoCommit(false);
                // MySQL gives up the transaction that has done less.
                for (int row = 0; row < 50; row++) {
                    pay(rival, "rival " + row);
                }
                pay(victim, "contested");
                Future<?> waiting = Waiting.inBackground(() -> {
                    pay(rival, "contested");
                    return null;
                });
                assertEquals(1213, assertThrows(SQLException.class, () -> pay(victim, "rival 0")).getErrorCode());
                waiting.get();
                rival.rollback();
            }
        }
    }

    @Override
    public void close() {
        pool.close();
        ownPool.close();
    }
}
