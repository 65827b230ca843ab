package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static tmc.testbed.Waiting.eventually;

import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import tmc.client.Delivery;
import tmc.client.Producer;
import tmc.client.QueueConsumer;
import tmc.client.TmcClient;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.TmcServer;

/** Two real nodes on one database. Each is taken away in turn, so the owner and the client's node both are. */
class ClusterTest {
    private static final int MESSAGES_PER_ROUND = 300;

    @ParameterizedTest
    @ValueSource(strings = {"STOP", "KILL"})
    void noCallFailsAndNoMessageIsLost(String signal) {
        try (Database store = Engine.POSTGRES.newDatabase();
                TmcServer first = node(store); TmcServer second = node(store)) {
            TmcClient client = TmcClient.of(List.of(first.address, second.address)).timeout(Duration.ofMinutes(1));
            Set<String> sent = new HashSet<>();
            Set<String> received = new HashSet<>();
            try (Producer producer = client.producer().connect();
                    QueueConsumer consumer = client.consumer("paid", "g").visibility(Duration.ofSeconds(5)).connect()) {
                for (TmcServer node : List.of(first, second)) {
                    List<CompletableFuture<String>> calls = Stream.generate(() -> producer
                            .prepareAsync(ProducerTest.paid("a"))
                            .thenCompose(id -> producer.commitAsync(id).thenApply(done -> id)))
                            .limit(MESSAGES_PER_ROUND).toList();
                    node.process.signal(signal);
                    calls.forEach(call -> sent.add(call.join()));
                    sent.add(producer.send(ProducerTest.paid("after")));
                    eventually("all have arrived", () -> {
                        for (Delivery delivery : consumer.receive(1000, Duration.ofMillis(100))) {
                            received.add(delivery.transactionId());
                            consumer.ack(delivery);
                        }
                        return received.size() >= sent.size();
                    });
                    assertEquals(sent, received);
                    node.process.restart();
                    node.process.awaitOutput("TMC is ready");
                }
            }
        }
    }

    private static TmcServer node(Database store) {
        return new TmcServer("[data_sources.main]\nurl = '" + store.tmcUrl + "?sslmode=disable'\n"
                + TmcServer.QUEUE_ONLY);
    }
}
