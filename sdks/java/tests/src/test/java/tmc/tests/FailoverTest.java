package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import tmc.client.Delivery;
import tmc.client.Producer;
import tmc.client.QueueConsumer;
import tmc.client.TmcClient;
import tmc.testbed.TmcServer;
import tmc.testbed.Waiting;

/** A client with several addresses. Two separate servers stand for the nodes, so it shows which one took a call. */
class FailoverTest {
    /** Less than a client with one address gives a node to open, or to answer. */
    private static final Duration TIMEOUT = Duration.ofSeconds(9);

    private final List<TmcServer> nodes = List.of(new TmcServer(), new TmcServer());
    private final TmcClient client = TmcClient.of(nodes.get(0).address + ", " + nodes.get(1).address).timeout(TIMEOUT);

    @AfterEach
    void stop() {
        nodes.forEach(TmcServer::close);
    }

    @ParameterizedTest
    @ValueSource(strings = {"STOP", "KILL"})
    void aProducerLeavesANodeThatIsFrozenOrGone(String signal) {
        try (Producer producer = client.producer().connect()) {
            producer.send(ProducerTest.paid("before"));
            int first = nodes.get(0).published().isEmpty() ? 1 : 0;
            nodes.get(first).process.signal(signal);
            producer.send(ProducerTest.paid("after"));
            assertEquals(List.of("after"), nodes.get(1 - first).published());
        }
    }

    @Test
    void aConsumerStaysOnAQuietNodeAndLeavesAFrozenOne() {
        for (int node = 0; node < 2; node++) {
            try (Producer producer = nodes.get(node).client().producer().connect()) {
                producer.send(ProducerTest.paid("" + node));
            }
        }
        try (QueueConsumer consumer = client.consumer("paid", "g").connect()) {
            Delivery delivery = consumer.receive(TIMEOUT).orElseThrow();
            consumer.ack(delivery).join();
            assertEquals(Optional.empty(), consumer.receive(Duration.ofMillis(4500)));
            int first = Integer.parseInt(delivery.text());
            nodes.get(first).process.signal("STOP");
            assertEquals("" + (1 - first), consumer.receive(TIMEOUT).orElseThrow().text());
        }
    }

    @Test
    void producersSpreadOverTheNodesAndPassOneThatNeverOpens() throws Exception {
        sendFromManyProducers();
        assertTrue(nodes.stream().noneMatch(node -> node.published().isEmpty()));
        int before = nodes.get(1).published().size();
        nodes.get(0).process.signal("STOP");
        sendFromManyProducers();
        assertEquals(before + 24, nodes.get(1).published().size());
    }

    private void sendFromManyProducers() throws Exception {
        for (Future<String> sent : Stream.generate(() -> Waiting.inBackground(() -> {
            try (Producer producer = client.producer().connect()) {
                return producer.send(ProducerTest.paid("a"));
            }
        })).limit(24).toList()) {
            sent.get();
        }
    }
}
