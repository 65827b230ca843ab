package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tmc.testbed.Waiting.eventually;

import java.io.IOException;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.jdbc.core.JdbcTemplate;
import tmc.client.Message;
import tmc.client.Producer;
import tmc.client.TmcException;
import tmc.client.Transaction;
import tmc.client.jdbc.FencedProducer;
import tmc.testbed.Database;
import tmc.testbed.Engine;

/** What the SDK commits, refuses and cleans up in a fenced JDBC transaction. */
@Execution(ExecutionMode.CONCURRENT)
class FenceRulesTest {
    @ParameterizedTest
    @EnumSource
    void messagesFollowTheirTransactionAndTheirSavepoint(Engine engine) throws SQLException {
        try (Shop shop = new Shop(engine, Shop.CheckedBy.SDK)) {
            assertThrows(IOException.class, () -> shop.producer.transaction(transaction -> {
                Shop.sell(transaction, "thrown");
                throw new IOException();
            }));
            shop.server.assertDecided(shop.server.newestId(), "rollback by producer");
            List<String> ids = shop.producer.transaction(transaction -> {
                String before = Shop.sell(transaction, "a");
                Savepoint savepoint = transaction.connection().setSavepoint();
                String undone = Shop.sell(transaction, "undone");
                assertThrows(TmcException.class, () -> transaction.send(Message.of("no such topic", "")));
                transaction.connection().rollback(savepoint);
                assertThrows(SQLException.class, transaction.connection()::commit);
                return List.of(before, undone, Shop.sell(transaction, "b"));
            });
            shop.server.assertDecided(ids.get(0), "commit by producer");
            shop.server.assertDecided(ids.get(1), "rollback by producer");
            shop.server.assertDecided(ids.get(2), "commit by producer");
            shop.assertSold("a", "b");
            assertEquals(2, shop.database.count("tmc_fence"));
        }
    }

    @ParameterizedTest
    @EnumSource
    void aSwallowedErrorCommitsNothing(Engine engine) {
        try (Shop shop = new Shop(engine, Shop.CheckedBy.SDK)) {
            Exception error = assertThrows(Exception.class, () -> shop.producer.transaction(transaction -> {
                Shop.sell(transaction, "a");
                shop.database.abortTransaction(transaction.connection());
                if (engine == Engine.MYSQL) {
                    Database.pay(transaction.connection(), "tried again");
                }
                return null;
            }));
            assertTrue(error.getMessage().contains("aborted"), error::toString);
            shop.server.assertDecided(shop.server.newestId(), "rollback by producer");

            ProducerTest.assertFails("aborted", TmcException.Outcome.NONE, () -> shop.producer.transaction(work -> {
                Database.pay(work.connection(), "without its message");
                return assertThrows(TmcException.class, () -> work.send(Message.of("no such topic", "")));
            }));
            shop.assertSold();
        }
    }

    @ParameterizedTest
    @EnumSource
    void anErrorThatIsSwallowedBeforeAnySendCommitsNothing(Engine engine) {
        try (Shop shop = new Shop(engine, Shop.CheckedBy.SDK)) {
            for (boolean sends : List.of(false, true)) {
                Exception error = assertThrows(Exception.class, () -> shop.producer.transaction(transaction -> {
                    Database.pay(transaction.connection(), "a");
                    shop.database.abortTransaction(transaction.connection());
                    return sends ? transaction.send(Message.of("paid", "a")) : null;
                }));
                assertTrue(error.getMessage().contains("aborted"), error::toString);
            }
            shop.server.assertDecided(shop.server.newestId(), "rollback by producer");
            shop.assertSold();
        }
    }

    @Test
    void whatWasPreparedOverADayAgoIsNotCommitted() {
        MovableClock clock = new MovableClock();
        try (Shop shop = new Shop(Engine.POSTGRES, Shop.CheckedBy.SDK);
                FencedProducer producer = shop.fence().clock(clock).connect(shop.server.client().producer())) {
            ProducerTest.assertFails("aborted", TmcException.Outcome.NONE, () -> producer.transaction(transaction -> {
                Shop.sell(transaction, "a");
                clock.ahead = Duration.ofHours(25);
                return null;
            }));
            shop.server.assertDecided(shop.server.newestId(), "rollback by producer");
            shop.assertSold();
        }
    }

    @ParameterizedTest
    @EnumSource
    void aCheckKeepsToItsOwnFenceAndLeavesThePoolAsItWas(Engine engine) throws SQLException {
        try (Shop shop = new Shop(engine, Shop.CheckedBy.SDK)) {
            shop.database.pool.setMaximumPoolSize(1);
            JdbcTemplate pooled = new JdbcTemplate(shop.database.pool);
            String settings = engine == Engine.MYSQL ? "SELECT @@innodb_lock_wait_timeout, @@transaction_isolation"
                    : "SELECT current_setting('lock_timeout') AS wait, current_setting('transaction_isolation')";
            Map<String, Object> before = pooled.queryForMap(settings);
            Producer producer = shop.producer.producer();
            for (Transaction other : List.of(ProducerTest.paid("a"), ProducerTest.paid("a").fence("other"))) {
                shop.server.check(producer.prepare(other));
                assertEquals("prepared", shop.server.get(shop.server.newestId()).getState());
            }
            String odd = producer.prepare(ProducerTest.paid("a").fence("shop").id("'é😀\\ "));
            shop.server.check(odd);
            shop.server.assertDecided(odd, "rollback by check_back");
            assertEquals(1, shop.database.count("tmc_fence"));
            assertEquals(before, pooled.queryForMap(settings));
        }
    }

    @ParameterizedTest
    @EnumSource
    void aCommitRowGoesOnlyAnHourAfterTmcHasTheDecision(Engine engine) throws SQLException {
        MovableClock clock = new MovableClock();
        try (Shop shop = new Shop(engine, Shop.CheckedBy.SDK); FencedProducer later = shop.fence().checkedByTmc()
                .clock(clock).connect(shop.server.client().producer())) {
            Producer producer = shop.producer.producer();
            producer.send(ProducerTest.paid("a").id("decided"));
            producer.prepare(ProducerTest.paid("a").id("undecided"));
            addRow(shop, "orders", "decided", "commit", 2);
            addRow(shop, "orders", "undecided", "commit", 40);
            addRow(shop, "orders", "unknown", "commit", 29);
            addRow(shop, "orders", "marker", "rollback", 29);
            addRow(shop, "another", "foreign", "commit", 40);
            addRow(shop, "orders", "old marker", "rollback", 31);
            for (int row = 0; row < 210; row++) {
                addRow(shop, "orders", "expired " + row, "commit", 31);
            }
            try (FencedProducer fresh = shop.fence().connect(shop.server.client().producer())) {
                eventually("it prunes by itself", () -> shop.database.count("tmc_fence") == 5);
                assertEquals(0, fresh.prune());
            }
            clock.ahead = Duration.ofMinutes(61);
            assertEquals(1, later.prune());
            assertEquals(4, shop.database.count("tmc_fence WHERE id IN ('undecided', 'unknown', 'marker', 'foreign')"));
        }
    }

    private static void addRow(Shop shop, String stream, String id, String outcome, int daysOld) {
        shop.database.sql.update("INSERT INTO tmc_fence VALUES ('default', ?, ?, ?, now() - INTERVAL '" + daysOld
                + "' DAY)", stream, id, outcome);
    }

    /** The system's clock, which a test can put forward. */
    private static final class MovableClock extends Clock {
        private volatile Duration ahead = Duration.ZERO;

        @Override
        public Instant instant() {
            return Instant.now().plus(ahead);
        }

        @Override
        public ZoneId getZone() {
            return ZoneOffset.UTC;
        }

        @Override
        public Clock withZone(ZoneId zone) {
            return Clock.offset(Clock.system(zone), ahead);
        }
    }
}
