package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import tmc.client.Check;
import tmc.client.Producer;
import tmc.client.Verdict;
import tmc.testbed.TmcServer;
import tmc.v1.Model;

/** A producer that answers check-backs with code of its own. */
class CheckerTest {
    private static Verdict byBusinessKey(Check check) throws Exception {
        String key = check.businessKey().orElseThrow();
        assertEquals(key, check.messages().get(0).getBody().toStringUtf8());
        if (key.equals("hang")) {
            Thread.sleep(Long.MAX_VALUE);
        }
        return Verdict.valueOf(key);
    }

    @Test
    void onlyAnExplicitVerdictSettlesAndNoCheckHoldsUpAnother() {
        try (TmcServer server = new TmcServer(TmcServer.QUEUE_ONLY + "max_transaction_time = '100ms'");
                Producer producer = server.client().producer().checker(CheckerTest::byBusinessKey).checkWithMessages()
                        .connect()) {
            List<CompletableFuture<String>> ids = Stream.of("COMMIT", "ROLLBACK", "UNKNOWN", "throw", "hang")
                    .map(key -> ProducerTest.paid(key).businessKey(key).checkAfter(Duration.ofMillis(300)))
                    .map(producer::prepareAsync).toList();
            server.assertDecided(ids.get(0).join(), "commit by check_back");
            server.assertDecided(ids.get(1).join(), "rollback by check_back");
            assertEquals(Set.of("UNKNOWN", "throw", "hang"), server.list("prepared").stream()
                    .map(Model.Transaction::getBusinessKey).collect(Collectors.toSet()));
            assertEquals(List.of("COMMIT"), server.published());
        }
    }

    @Test
    void anUnfencedRollbackWaitsAndAFailureGoesOnTheTimeline() {
        try (TmcServer server = new TmcServer();
                Producer producer = server.client().producer().checker(CheckerTest::byBusinessKey).checkWithMessages()
                        .connect()) {
            String slow = producer.prepare(ProducerTest.paid("ROLLBACK").businessKey("ROLLBACK").fence("shop"));
            server.check(slow);
            assertEquals("prepared", server.get(slow).getState());
            String broken = producer.prepare(ProducerTest.paid("throw").businessKey("throw"));
            server.check(broken);
            assertTrue(server.get(broken).toString().contains("the checker failed: java.lang.IllegalArgument"));
        }
    }
}
