package benchmark;

import checks.Wiring;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.concurrent.Semaphore;
import javax.sql.DataSource;
import org.apache.dubbo.config.ServiceConfig;
import tmc.dubbo.KafkaMessage;
import tmc.dubbo.MessageService;

/**
 * {@code PORT [JDBC_URL]}: a Java provider of prepare and commit. With a database it inserts and updates one row for
 * each message, and without one it does nothing. Neither delivers anything.
 */
public final class Peer {
    private static final int CONNECTIONS = Integer.getInteger("connections", 64);

    private Peer() {
    }

    public static void main(String[] arguments) throws ReflectiveOperationException, SQLException {
        DataSource pool = arguments.length > 1 ? pool(arguments[1]) : null;
        InvocationHandler calls = (proxy, method, values) -> switch (method.getName()) {
            case "prepare" -> prepare(pool, (KafkaMessage) values[0]);
            case "commit" -> execute(pool, "UPDATE message SET state = 1 WHERE id = ? AND state = 0", values[2]);
            default -> method.invoke(Peer.class, values);
        };
        Class<MessageService> type = MessageService.class;
        Object provider = Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, calls);
        int port = Integer.parseInt(arguments[0]);
        ServiceConfig<MessageService> service = Wiring.service(type, type.cast(provider), "dubbo", port, "N/A");
        // Each gets what suits it best: the empty one never blocks, and the other must not turn a caller away.
        if (pool == null) {
            Wiring.protocolAt(port).setDispatcher("direct");
        } else {
            Wiring.protocolAt(port).setThreads(CONNECTIONS);
            Wiring.protocolAt(port).setQueues(10_000);
        }
        service.export();
        System.out.println("ready");
        new Semaphore(0).acquireUninterruptibly();
    }

    /** By name, so that only the benchmark has to download the pool. */
    private static DataSource pool(String url) throws ReflectiveOperationException, SQLException {
        Class<?> hikari = Class.forName("com.zaxxer.hikari.HikariDataSource");
        DataSource pool = (DataSource) hikari.getConstructor().newInstance();
        hikari.getMethod("setJdbcUrl", String.class).invoke(pool, url);
        hikari.getMethod("setMaximumPoolSize", int.class).invoke(pool, CONNECTIONS);
        execute(pool, "CREATE TABLE message (id VARBINARY(64) PRIMARY KEY, business_key VARBINARY(255),"
            + " topic VARBINARY(255), payload BLOB, state TINYINT)");
        return pool;
    }

    private static String prepare(DataSource pool, KafkaMessage message) throws SQLException {
        execute(pool, "INSERT INTO message VALUES (?, ?, ?, ?, 0)",
            message.getId(), message.getBusinessKey(), message.getTopic(), message.getPayload());
        return message.getId();
    }

    private static Void execute(DataSource pool, String sql, Object... values) throws SQLException {
        if (pool == null) {
            return null;
        }
        try (Connection connection = pool.getConnection(); PreparedStatement query = connection.prepareStatement(sql)) {
            for (int at = 0; at < values.length; at++) {
                query.setObject(at + 1, values[at]);
            }
            query.executeUpdate();
            return null;
        }
    }
}
