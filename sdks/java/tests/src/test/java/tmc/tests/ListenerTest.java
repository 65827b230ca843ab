package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tmc.testbed.Waiting.eventually;

import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import tmc.client.Delivery;
import tmc.client.Message;
import tmc.client.Producer;
import tmc.spring.Tmc;
import tmc.spring.TmcListener;
import tmc.testbed.Engine;
import tmc.testbed.TmcServer;

/** Annotated methods that consume the built-in queue. */
class ListenerTest {
    /** Fails its first try, after doing its work, and passes each payment on. */
    static class Billing {
        private final JdbcTemplate database;
        private final Tmc tmc;

        Billing(JdbcTemplate database, Tmc tmc) {
            this.database = database;
            this.tmc = tmc;
        }

        @TmcListener(topic = "paid", group = "${billing.group:billing}", tags = "new", inbox = true, concurrency = 2)
        void bill(Delivery delivery) throws IOException {
            database.update("INSERT INTO payments VALUES (?)",
                    "attempt " + delivery.attempt() + " " + UUID.randomUUID());
            tmc.send("paid", "billed " + delivery.text());
            if (delivery.attempt() == 1) {
                throw new IOException("the printer is out of paper");
            }
        }
    }

    /** Needs no database. */
    static class Printer {
        private final BlockingQueue<String> printed = new LinkedBlockingQueue<>();

        @TmcListener(topic = "paid", group = "text")
        void text(String body) {
            printed.add(body);
        }

        @TmcListener(topic = "paid", group = "bytes")
        void bytes(byte[] body) {
            printed.add(body.length + " bytes");
        }
    }

    /** Has a parameter that no message fills. */
    static class Mistaken {
        @TmcListener(topic = "paid", group = "g")
        void handle(int number) {
        }
    }

    @Test
    void throughTheInboxAMessageTakesEffectOnce() {
        try (SpringShop shop = new SpringShop(Engine.POSTGRES, Billing.class)) {
            // The second try commits without learning of it, so there is a third.
            shop.database.faults.loseCommitReply();
            String id = shop.context.getBean(Tmc.class).sendNow(Message.of("paid", "a").tag("new"));
            eventually("it is acked", () -> shop.server.get(id).getState().equals("delivered"));
            String timeline = shop.server.get(id).toString();
            assertTrue(timeline.contains("IOException: the printer is out of paper"), timeline);
            assertEquals(3, shop.server.get(id).getMessages(0).getRoutes(1).getAttempts(), timeline);
            assertEquals(List.of("attempt 2"),
                    shop.database.payments().stream().map(name -> name.substring(0, 9)).toList());
            eventually("all is decided", () -> shop.server.list("prepared").isEmpty());
            assertEquals(List.of("a", "billed a"), shop.server.published());
        }
    }

    @Test
    void anApplicationWithNoDatabaseListensThroughARestart() throws InterruptedException {
        try (TmcServer server = new TmcServer(); Producer producer = server.client().producer().connect();
                ConfigurableApplicationContext context = withoutDatabase(Printer.class, server)) {
            server.process.restart();
            producer.send(ProducerTest.paid("é"));
            BlockingQueue<String> printed = context.getBean(Printer.class).printed;
            assertEquals(Set.of("é", "2 bytes"), Set.of(printed.take(), printed.take()));
            String refusal = assertThrows(RuntimeException.class, () -> withoutDatabase(Mistaken.class, server))
                    .getMessage();
            assertTrue(refusal.contains("takes one Delivery, String or byte[]"), refusal);
        }
    }

    private static ConfigurableApplicationContext withoutDatabase(Class<?> bean, TmcServer server) {
        // The first name is Spring Boot 4's, and the second Spring Boot 3's.
        return SpringShop.start(new SpringApplicationBuilder(bean).properties("spring.autoconfigure.exclude="
                + "org.springframework.boot.jdbc.autoconfigure.DataSourceAutoConfiguration,"
                + "org.springframework.boot.autoconfigure.jdbc.DataSourceAutoConfiguration"), server);
    }
}
