package tmc.tests;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tmc.testbed.Waiting.eventually;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.GetResponse;
import java.io.IOException;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import tmc.client.Delivery;
import tmc.client.Producer;
import tmc.client.QueueConsumer;
import tmc.client.jdbc.Inbox;
import tmc.testbed.Child;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.Kafka;
import tmc.testbed.TmcServer;
import tmc.testbed.Waiting;

/** A message that comes again has no second effect. */
@Execution(ExecutionMode.CONCURRENT)
class InboxTest {
    private static final int MESSAGES = 20;

    @ParameterizedTest
    @EnumSource
    void theRowSharesTheFateOfTheWork(Engine engine) throws Exception {
        try (Database database = engine.newDatabase().withPayments(); Inbox inbox = new Inbox("a", database.pool);
                Inbox other = new Inbox("b", database.pool)) {
            assertThrows(IOException.class, () -> inbox.handle("m", connection -> {
                Database.pay(connection, "thrown");
                throw new IOException();
            }));
            assertThrows(SQLException.class, () -> inbox.handle("m", database::abortTransaction));
            database.faults.loseCommitReply();
            assertThrows(SQLException.class, () -> inbox.handle("m", connection -> Database.pay(connection, "first")));
            assertFalse(inbox.handle("m", connection -> Database.pay(connection, "second")));
            assertTrue(inbox.handle("M", connection -> Database.pay(connection, "other case")));
            assertTrue(other.handle("m", connection -> Database.pay(connection, "other consumer")));
            for (String bad : Arrays.asList(null, "", "é".repeat(128))) {
                assertThrows(IllegalArgumentException.class, () -> inbox.handle(bad, connection -> { }));
            }
            assertEquals(List.of("first", "other case", "other consumer"), database.payments());
        }
    }

    @ParameterizedTest
    @EnumSource
    void duplicatesThatComeAtOnceAreHandledOnce(Engine engine) throws Exception {
        try (Database database = engine.newDatabase().withPayments(); Inbox inbox = new Inbox("a", database.pool)) {
            int handled = 0;
            for (Future<Boolean> isNew : IntStream.range(0, 6).mapToObj(thread -> Waiting.inBackground(
                    () -> inbox.handle("m", connection -> {
                        Database.pay(connection, "" + thread);
                        Thread.sleep(300);
                    }))).toList()) {
                handled += isNew.get() ? 1 : 0;
            }
            assertEquals(1, handled);
            assertEquals(1, database.payments().size());
        }
    }

    @ParameterizedTest
    @EnumSource
    void itPrunesItsOwnRowsAfterAWeek(Engine engine) throws SQLException {
        try (Database database = engine.newDatabase()) {
            database.sql.execute("INSERT INTO tmc_inbox VALUES ('a', 'young', now() - INTERVAL '6' DAY), "
                    + "('b', 'foreign', now() - INTERVAL '8' DAY)" + IntStream.range(0, 1200)
                    .mapToObj(row -> ", ('a', 'old " + row + "', now() - INTERVAL '8' DAY)")
                    .collect(Collectors.joining()));
            try (Inbox inbox = new Inbox("a", database.pool)) {
                eventually("it prunes by itself", () -> database.count("tmc_inbox") == 2);
                assertFalse(inbox.handle("young", connection -> { }));
            }
        }
    }

    @Test
    void fromTheQueue() throws Exception {
        try (TmcServer server = new TmcServer();
                QueueConsumer consumer = server.client().consumer("paid", "g").connect()) {
            assertHandledOnce(Engine.POSTGRES, server, inbox -> {
                Delivery delivery = consumer.receive(Duration.ofSeconds(30)).orElseThrow();
                boolean isNew = inbox.handle(delivery.id(), credit(delivery.text()));
                (isNew ? consumer.nack(delivery, "as if it had crashed") : consumer.ack(delivery)).join();
                return List.of(isNew);
            });
        }
    }

    /** TMC itself makes the duplicates: it sends each message again until the consumer acks its id. */
    @Test
    void fromKafka() throws Exception {
        Kafka.createTopic("paid", 1);
        try (TmcServer server = new TmcServer(Kafka.DESTINATION + route("confirm = 'consumer'"));
                Producer acks = server.client().producer().connect();
                KafkaConsumer<String, String> consumer = new KafkaConsumer<>(Map.of("bootstrap.servers", Kafka.ADDRESS,
                        "auto.offset.reset", "earliest"), new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(List.of(new TopicPartition("paid", 0)));
            Set<String> acked = new HashSet<>();
            assertHandledOnce(Engine.MYSQL, server, inbox -> {
                List<Boolean> handled = new ArrayList<>();
                for (ConsumerRecord<String, String> message : consumer.poll(Duration.ofMillis(100))) {
                    byte[] id = message.headers().lastHeader(Inbox.ID_HEADER).value();
                    if (inbox.handle(id, credit(message.value()))) {
                        handled.add(true);
                    } else if (acked.add(message.value())) {
                        acks.ackMessage(new String(id, UTF_8));
                        handled.add(false);
                    }
                }
                return handled;
            });
        }
    }

    @Test
    void fromRabbitMq() throws Exception {
        int port = Child.freePort();
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost("127.0.0.1");
        factory.setPort(port);
        String destination = "[destinations.broker]\nkind = 'rabbitmq'\nurl = 'amqp://127.0.0.1:" + port + "'\n";
        try (Child broker = Child.service("rabbitmq", port, Child.freePort(), Child.freePort(), Child.freePort())) {
            broker.awaitOutput("Server startup complete");
            try (var connection = factory.newConnection();
                    TmcServer server = new TmcServer(destination + route("target = 'queue:paid'"))) {
                Channel channel = connection.createChannel();
                channel.queueDeclare("paid", true, false, false, null);
                assertHandledOnce(Engine.POSTGRES, server, inbox -> {
                    GetResponse message = channel.basicGet("paid", false);
                    if (message == null) {
                        return List.of();
                    }
                    boolean isNew = inbox.handle(message.getProps().getMessageId(),
                            credit(new String(message.getBody(), UTF_8)));
                    channel.basicReject(message.getEnvelope().getDeliveryTag(), isNew);
                    return List.of(isNew);
                });
            }
        }
    }

    /** Handles some messages, and says of each whether it was new. It lets each come twice. */
    @FunctionalInterface
    private interface Poll {
        List<Boolean> into(Inbox inbox) throws Exception;
    }

    private static void assertHandledOnce(Engine engine, TmcServer server, Poll poll) throws Exception {
        try (Database database = engine.newDatabase().withPayments(); Inbox inbox = new Inbox("a", database.pool);
                Producer producer = server.client().producer().connect()) {
            IntStream.range(0, MESSAGES).forEach(number -> producer.send(ProducerTest.paid("" + number)));
            List<Boolean> handled = new ArrayList<>();
            eventually("each has come twice", () -> handled.addAll(poll.into(inbox)) && handled.size() == 2 * MESSAGES);
            assertEquals(MESSAGES, Collections.frequency(handled, true));
            assertEquals(IntStream.range(0, MESSAGES).mapToObj(String::valueOf).sorted().toList(),
                    database.payments().stream().map(name -> name.split(" ")[0]).sorted().toList());
            eventually("all are delivered", () -> server.list("delivered").size() == MESSAGES);
        }
    }

    /** A second run would add a second row. */
    private static Inbox.Work<RuntimeException> credit(String body) {
        return connection -> Database.pay(connection, body + " " + UUID.randomUUID());
    }

    private static String route(String setting) {
        return "[apps.default.streams.orders]\nretry = { attempts = 1000, backoff = '500ms', max_backoff = '500ms' }\n"
                + "routes = [{ topic = 'paid', destination = 'broker', " + setting + " }]";
    }
}
