package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static tmc.testbed.Waiting.eventually;

import java.sql.SQLException;
import java.time.Duration;
import java.util.stream.Stream;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import tmc.client.TmcException;
import tmc.client.Transaction;
import tmc.testbed.Child;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.Faults;

/** Each way in which a business transaction and a check-back can meet, forced by killing or pausing the producer. */
@Execution(ExecutionMode.CONCURRENT)
class FenceRaceTest {
    static Stream<Arguments> setups() {
        return Stream.of(Engine.values()).flatMap(engine -> Stream.of(Shop.CheckedBy.values())
                .map(checker -> Arguments.of(engine, checker)));
    }

    @ParameterizedTest
    @MethodSource("setups")
    void killedAfterItsCommit(Engine engine, Shop.CheckedBy checker) {
        try (Shop shop = new Shop(engine, checker);
                Child producer = stopAt(shop, StoppingProducer.Point.AFTER_COMMIT)) {
            producer.kill();
            String id = shop.server.newestId();
            shop.server.check(id);
            shop.server.assertDecided(id, "commit by check_back");
            shop.assertSold("a");
        }
    }

    @ParameterizedTest
    @MethodSource("setups")
    void killedWithItsRowWritten(Engine engine, Shop.CheckedBy checker) {
        try (Shop shop = new Shop(engine, checker);
                Child producer = stopAt(shop, StoppingProducer.Point.BEFORE_COMMIT)) {
            String id = shop.server.newestId();
            shop.server.check(id);
            assertEquals("prepared", shop.server.get(id).getState());
            producer.kill();
            shop.server.checkUntilDecided(id, "rollback by check_back");
            shop.assertSold();
        }
    }

    @ParameterizedTest
    @MethodSource("setups")
    void pausedWithItsRowWritten(Engine engine, Shop.CheckedBy checker) throws SQLException {
        try (Shop shop = new Shop(engine, checker)) {
            Transaction soon = ProducerTest.paid("a").checkAfter(Duration.ofSeconds(2));
            String id = shop.producer.transaction(transaction -> {
                Database.pay(transaction.connection(), "a");
                String open = transaction.send(soon);
                String abandoned = shop.producer.producer().prepare(soon.fence("shop"));
                shop.server.assertDecided(abandoned, "rollback by check_back");
                shop.server.check(open);
                assertEquals("prepared", shop.server.get(open).getState());
                return open;
            });
            eventually("it is committed", () -> shop.server.get(id).getDecision().getOutcome().equals("commit"));
            shop.assertSold("a");
        }
    }

    @ParameterizedTest
    @MethodSource("setups")
    void pausedBeforeItsInsert(Engine engine, Shop.CheckedBy checker) {
        try (Shop shop = new Shop(engine, checker)) {
            shop.database.faults.before(Faults.Step.FENCE_INSERT, real -> shop.server.check(shop.server.newestId()));
            // MySQL would commit the payment if the SDK went by the application, which ignores the refusal.
            ProducerTest.assertFails("aborted", TmcException.Outcome.NONE, () -> shop.producer.transaction(
                    transaction -> ProducerTest.assertFails("fenced", TmcException.Outcome.NONE,
                            () -> Shop.sell(transaction, "a"))));
            shop.server.assertDecided(shop.server.newestId(), "rollback by check_back");
            shop.assertSold();
        }
    }

    private static Child stopAt(Shop shop, StoppingProducer.Point point) {
        Child producer = Child.java(StoppingProducer.class, shop.server.address, shop.database.jdbcUrl, point.name());
        producer.awaitOutput(StoppingProducer.STOPPED);
        return producer;
    }
}
