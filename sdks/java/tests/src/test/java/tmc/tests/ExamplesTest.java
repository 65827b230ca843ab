package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static tmc.testbed.Waiting.eventually;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import tmc.testbed.Child;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.TmcServer;

/** The programs in examples/, with TMC running the fence. A trigger holds a program at its fence row. */
@Execution(ExecutionMode.CONCURRENT)
class ExamplesTest {
    private static final Path EXAMPLES = Child.ROOT.resolve("examples");
    private static final String MESSAGE = "{\"name\":\"a\"}";

    /** Each as scripts/sdks leaves it. */
    enum Language {
        PYTHON("python/.venv/bin/python", "python/pay.py"),
        GO("go/pay"),
        NODE("node", "node/pay.js");

        private final List<String> command;

        Language(String... words) {
            command = Stream.of(words).map(word -> word.contains("/") ? EXAMPLES.resolve(word).toString() : word)
                    .toList();
        }
    }

    private final Database database = Engine.POSTGRES.newDatabase();
    private final Child program = new Child();
    private TmcServer server;
    private Connection gate;

    @BeforeEach
    void start() throws IOException, SQLException {
        database.script(Files.readString(EXAMPLES.resolve("shop.sql")));
        server = new TmcServer(Files.readString(EXAMPLES.resolve("tmc.toml"))
                .replace("postgres://postgres@127.0.0.1/shop", database.tmcUrl));
        gate = DriverManager.getConnection(database.jdbcUrl);
    }

    @AfterEach
    void stop() throws SQLException {
        program.close();
        server.close();
        gate.close();
        database.close();
    }

    @ParameterizedTest
    @EnumSource
    void itCommitsAndRollsBack(Language language) {
        assertEquals(0, run(language).exitCode(), program::printed);
        server.assertDecided(server.newestId(), "commit by producer");
        assertEquals(1, run(language).exitCode(), "the same payment again");
        server.assertDecided(server.newestId(), "rollback by producer");
        assertPaid(true);
    }

    @ParameterizedTest
    @EnumSource
    void itDiesBeforeItsCommit(Language language) throws SQLException {
        String id = holdAt("AFTER INSERT", language);
        server.check(id);
        assertEquals("prepared", server.get(id).getState());
        program.kill();
        gate.close();
        server.checkUntilDecided(id, "rollback by check_back");
        assertPaid(false);
    }

    @ParameterizedTest
    @EnumSource
    void itDiesAfterItsCommit(Language language) throws SQLException {
        String id = holdAt("AFTER INSERT", language);
        // So that its commit call is never read.
        server.process.signal("STOP");
        gate.close();
        eventually("it has committed", () -> database.count("payments") == 1);
        program.kill();
        server.process.restart();
        server.process.awaitOutput("TMC is ready");
        server.checkUntilDecided(id, "commit by check_back");
        assertPaid(true);
    }

    @ParameterizedTest
    @EnumSource
    void itAbortsIfTheCheckBackCameFirst(Language language) throws SQLException {
        String id = holdAt("BEFORE INSERT", language);
        server.check(id);
        gate.close();
        assertEquals(1, program.exitCode(), program::printed);
        server.assertDecided(id, "rollback by check_back");
        assertPaid(false);
    }

    private Child run(Language language) {
        List<String> command = new ArrayList<>(List.of("env", "TMC_URL=http://" + server.address,
                "DATABASE_URL=" + database.tmcUrl + "?sslmode=disable"));
        command.addAll(language.command);
        command.add("a");
        return program.start(command);
    }

    /** Until the gate closes. It gives the transaction's id. */
    private String holdAt(String moment, Language language) throws SQLException {
        database.sql.execute("CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql"
                + " AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END'");
        database.sql.execute("CREATE TRIGGER hold " + moment + " ON tmc_fence"
                + " FOR EACH ROW WHEN (NEW.outcome = 'commit') EXECUTE FUNCTION hold()");
        gate.createStatement().execute("SELECT pg_advisory_lock(1)");
        run(language).await("it waits at the gate", () -> 0 < database.count(
                "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"));
        return server.newestId();
    }

    private void assertPaid(boolean isPaid) {
        assertEquals(isPaid ? List.of("a") : List.of(), database.payments());
        assertEquals(isPaid ? List.of(MESSAGE) : List.of(),
                server.published().stream().map(body -> body.replace(" ", "")).toList());
    }
}
