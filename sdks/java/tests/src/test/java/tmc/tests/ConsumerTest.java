package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tmc.testbed.Waiting.eventually;

import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import tmc.client.ConsumerBuilder;
import tmc.client.Delivery;
import tmc.client.Message;
import tmc.client.Producer;
import tmc.client.QueueConsumer;
import tmc.client.TmcException;
import tmc.client.Transaction;
import tmc.testbed.TmcServer;
import tmc.testbed.Waiting;

/** The built-in queue, against the real server. */
class ConsumerTest {
    private static final Duration LONG = Duration.ofSeconds(30);

    private final TmcServer server = new TmcServer();
    private final Producer producer = server.client().producer().connect();
    private final ConsumerBuilder builder = server.client().consumer("paid", "shipping");

    @AfterEach
    void stop() {
        producer.close();
        server.close();
    }

    @Test
    void aMessageArrivesAsItWasSent() {
        byte[] body = {0, (byte) 0xff, 10};
        String id = producer.send(Transaction.of(Message.of("paid", body).key("k").routingKey("r").tag("t")
                .contentType("a/b").header("région", "é😀")).businessKey("b").orderKey("o"));
        try (QueueConsumer consumer = builder.connect()) {
            Delivery got = consumer.receive(LONG).orElseThrow();
            assertArrayEquals(body, got.body());
            assertEquals(List.of("k", "r", "t", "a/b", "b", "o"), Stream.of(got.key(), got.routingKey(), got.tag(),
                    got.contentType(), got.businessKey(), got.orderKey()).map(Optional::orElseThrow).toList());
            assertEquals(List.of(id, "paid", Map.of("région", "é😀")),
                    List.of(got.transactionId(), got.topic(), got.headers()));
            consumer.ack(got).join();
            assertEquals("delivered", server.get(id).getState());
            ProducerTest.assertFails("stale_receipt", TmcException.Outcome.NONE, consumer.ack(got)::join);
        }
    }

    @Test
    void aDelayAndAFilterHoldMessagesBack() {
        producer.send(Transaction.of(Message.of("paid", "late").tag("eu").delay(Duration.ofHours(1)),
                Message.of("paid", "later").tag("eu").deliverAt(Instant.now().plusSeconds(7200)),
                Message.of("paid", "other").tag("us"), Message.of("paid", "now").tag("eu")));
        try (QueueConsumer consumer = builder.tags("eu").connect()) {
            assertEquals(List.of("now"), consumer.receive(10, LONG).stream().map(Delivery::text).toList());
        }
        ProducerTest.assertFails("filter_mismatch", TmcException.Outcome.NONE, builder.tags("us")::connect);
    }

    @Test
    void aNackSpendsAnAttemptAndAReleaseDoesNot() {
        String id = producer.send(ProducerTest.paid("a"));
        try (QueueConsumer consumer = builder.connect()) {
            consumer.release(consumer.receive(LONG).orElseThrow());
            Delivery again = consumer.receive(LONG).orElseThrow();
            assertEquals(1, again.attempt());
            consumer.nack(again, "no stock " + "é".repeat(5000), Duration.ZERO).join();
            assertEquals(2, consumer.receive(LONG).orElseThrow().attempt());
            assertTrue(server.get(id).toString().contains("no stock"));
        }
    }

    @Test
    void aCloseSendsItsAcksAndGivesBackTheRest() {
        IntStream.range(0, 500).mapToObj(number -> producer.sendAsync(ProducerTest.paid("" + number))).toList()
                .forEach(CompletableFuture::join);
        List<String> bodies = new ArrayList<>();
        while (bodies.size() < 500) {
            try (QueueConsumer consumer = builder.visibility(Duration.ofHours(1)).connect()) {
                List<Delivery> deliveries = consumer.receive(70, LONG);
                assertFalse(deliveries.isEmpty(), "an earlier consumer kept messages");
                for (Delivery delivery : deliveries) {
                    assertEquals(1, delivery.attempt());
                    bodies.add(delivery.text());
                    consumer.ack(delivery);
                }
            }
        }
        assertEquals(500, Set.copyOf(bodies).size());
        assertEquals(List.of(), server.list("committed"));
    }

    @Test
    void anIdleConsumerSpendsNoAttempts() {
        producer.send(ProducerTest.paid("a"));
        try (QueueConsumer consumer = builder.prefetch(1).visibility(Duration.ofSeconds(2)).connect()) {
            Waiting.pause(Duration.ofSeconds(3));
            assertEquals(1, consumer.receive(LONG).orElseThrow().attempt());
        }
    }

    @Test
    void anOutageIsReportedAndOutlived() {
        producer.send(ProducerTest.paid("a"));
        QueueConsumer consumer = server.client().timeout(Duration.ofSeconds(2)).consumer("paid", "g").connect();
        Delivery first = consumer.receive(LONG).orElseThrow();
        server.process.signal("STOP");
        CompletableFuture<Void> ack = consumer.ack(first);
        ProducerTest.assertFails("deadline_exceeded", TmcException.Outcome.UNKNOWN, ack::join);
        server.process.kill();
        ProducerTest.assertFails("unavailable", TmcException.Outcome.NONE,
                () -> consumer.receive(Duration.ofSeconds(3)));
        server.process.restart();
        eventually("it comes again",
                () -> consumer.receive(Duration.ofMillis(100)).orElseThrow().id().equals(first.id()));
        ProducerTest.assertFails("deadline_exceeded", TmcException.Outcome.UNKNOWN, consumer::close);
    }
}
