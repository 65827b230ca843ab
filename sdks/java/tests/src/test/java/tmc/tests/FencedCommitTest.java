package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.sql.SQLException;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import tmc.client.TmcException;
import tmc.client.jdbc.FencedProducer;
import tmc.testbed.Engine;
import tmc.testbed.Waiting;

/** A COMMIT that fails, or whose outcome the application does not learn. */
@Execution(ExecutionMode.CONCURRENT)
class FencedCommitTest {
    @ParameterizedTest
    @EnumSource
    void aLostCommitIsFoundOut(Engine engine) throws SQLException {
        try (Shop shop = new Shop(engine, Shop.CheckedBy.SDK)) {
            shop.database.faults.loseCommitReply();
            shop.server.assertDecided(Shop.sell(shop.producer, "reply lost"), "commit by producer");

            shop.database.faults.loseCommitRequest();
            assertThrows(SQLException.class, () -> Shop.sell(shop.producer, "request lost"));
            shop.server.assertDecided(shop.server.newestId(), "rollback by producer");

            shop.database.faults.cutCommit(real -> Waiting.inBackground(() -> {
                try (real) {
                    Thread.sleep(1500);
                    real.commit();
                    return null;
                }
            }));
            shop.server.assertDecided(Shop.sell(shop.producer, "late"), "commit by producer");
            shop.assertSold("late", "reply lost");
        }
    }

    @ParameterizedTest
    @EnumSource
    void whatCannotBeFoundOutIsLeftToACheckBack(Engine engine) {
        try (Shop shop = new Shop(engine, Shop.CheckedBy.SDK); FencedProducer hasty = shop.fence().checkedByTmc()
                .connect(shop.server.client().timeout(Duration.ofSeconds(3)).producer())) {
            shop.database.faults.cutCommit(real -> {
                real.commit();
                shop.database.faults.setDown(true);
            });
            ProducerTest.assertFails("commit_unknown", TmcException.Outcome.UNKNOWN, () -> Shop.sell(hasty, "a"));
            String id = shop.server.newestId();
            assertEquals("prepared", shop.server.get(id).getState());
            shop.database.faults.setDown(false);
            shop.server.checkUntilDecided(id, "commit by check_back");
            shop.assertSold("a");
        }
    }

    @ParameterizedTest
    @EnumSource
    void tmcIsAskedBeforeAFailureIsReported(Engine engine) throws SQLException {
        try (Shop shop = new Shop(engine, Shop.CheckedBy.SDK)) {
            // The producer stands still for so long that its row is checked and then cleaned up.
            shop.database.faults.cutCommit(real -> {
                real.commit();
                shop.server.check(shop.server.newestId());
                assertEquals(1, shop.database.sql.update("DELETE FROM tmc_fence"));
            });
            shop.server.assertDecided(Shop.sell(shop.producer, "a"), "commit by check_back");
            shop.assertSold("a");
        }
    }

    @Test
    void aCommitThatTheDatabaseRefusesRollsTheMessagesBack() {
        try (Shop shop = new Shop(Engine.POSTGRES, Shop.CheckedBy.SDK)) {
            shop.database.sql.execute("CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
            assertEquals("23505", assertThrows(SQLException.class, () -> shop.producer.transaction(transaction -> {
                Shop.sell(transaction, "a");
                return transaction.connection().createStatement().execute("INSERT INTO late VALUES (1), (1)");
            })).getSQLState());
            shop.server.assertDecided(shop.server.newestId(), "rollback by producer");
            shop.assertSold();
        }
    }

    @Test
    void workThatMysqlCommittedByItselfKeepsItsMessage() {
        try (Shop shop = new Shop(Engine.MYSQL, Shop.CheckedBy.SDK)) {
            assertThrows(IllegalStateException.class, () -> shop.producer.transaction(transaction -> {
                Shop.sell(transaction, "a");
                transaction.connection().createStatement().execute("CREATE TABLE implicit (n int)");
                throw new IllegalStateException();
            }));
            shop.server.assertDecided(shop.server.newestId(), "commit by producer");
            shop.assertSold("a");
        }
    }
}
