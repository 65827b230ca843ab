package tmc.testbed;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** A real database server. It starts when it is first needed, and all tests share it. */
public enum Engine {
    POSTGRES("postgres", "postgresql", "postgres", "postgres"),
    MYSQL("mysql", "mysql", "root", "mysql");

    /** As scripts/services and the tmc commands spell it. */
    final String word;
    private final String driver;
    private final String user;
    private final String firstDatabase;
    private final int port = Child.freePort();
    private final Map<String, String> schemas = new ConcurrentHashMap<>();
    private Child server;
    private int databases;

    Engine(String word, String driver, String user, String firstDatabase) {
        this.word = word;
        this.driver = driver;
        this.user = user;
        this.firstDatabase = firstDatabase;
    }

    /** With the tables of the fence and the inbox, as the binary prints them. */
    public Database newDatabase() {
        String name = create();
        Database database = new Database(jdbcUrl(name), word + "://" + user + "@127.0.0.1:" + port + "/" + name);
        for (String table : List.of("fence", "inbox")) {
            database.script(schemas.computeIfAbsent(table, key -> Child.output(TmcServer.BINARY, key, "schema", word)));
        }
        return database;
    }

    private synchronized String create() {
        JdbcTemplate administrator = new JdbcTemplate(new DriverManagerDataSource(jdbcUrl(firstDatabase)));
        if (server == null) {
            server = Child.service(word, port);
            server.await(word + " answers", () -> administrator.queryForObject("SELECT 1", Integer.class) == 1);
        }
        String name = "test" + ++databases;
        administrator.execute("CREATE DATABASE " + name);
        return name;
    }

    private String jdbcUrl(String database) {
        String options = this == MYSQL ? "&sslMode=DISABLED&rewriteBatchedStatements=true"
                : "&sslmode=disable&reWriteBatchedInserts=true";
        return "jdbc:" + driver + "://127.0.0.1:" + port + "/" + database + "?user=" + user + options;
    }
}
