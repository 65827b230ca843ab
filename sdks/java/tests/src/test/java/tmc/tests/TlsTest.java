package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.builder.SpringApplicationBuilder;
import tmc.client.Message;
import tmc.client.Producer;
import tmc.client.QueueConsumer;
import tmc.client.TmcClient;
import tmc.client.TmcException;
import tmc.client.Transaction;
import tmc.spring.TmcAutoConfiguration;
import tmc.testbed.Child;
import tmc.testbed.TmcServer;

/** A server with a private authority, which demands a client certificate. */
class TlsTest {
    private static final String TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

    @Test
    void aTracedMessageGoesThroughWithTheStartersSettings(@TempDir Path folder) throws Exception {
        Process openssl = new ProcessBuilder(Child.SERVICES, "certificates", folder.toString()).start();
        assertEquals(0, openssl.waitFor());
        String tls = "[tls]\ncert_file = '@/server.pem'\nkey_file = '@/server.key'\nclient_ca_file = '@/ca.pem'\n";
        try (TmcServer server = new TmcServer(tls.replace("@", folder.toString()) + TmcServer.QUEUE_ONLY);
                var spring = new SpringApplicationBuilder(TmcAutoConfiguration.class).properties(
                        "spring.main.banner-mode=off", "tmc.address=https://" + server.address, "tmc.timeout=1m",
                        "tmc.ca-file=" + folder.resolve("ca.pem"), "tmc.cert-file=" + folder.resolve("client.pem"),
                        "tmc.key-file=" + folder.resolve("client.key")).run()) {
            TmcClient client = spring.getBean(TmcClient.class)
                    .traceContext(headers -> headers.putAll(Map.of("traceparent", TRACE, "baggage", "a=b")));
            try (Producer producer = client.producer().connect();
                    QueueConsumer consumer = client.consumer("paid", "g").connect()) {
                producer.send(Transaction.of(Message.of("paid", "a"),
                        Message.of("paid", "b").header("TraceParent", "own")));
                assertEquals(Map.of("traceparent", TRACE), consumer.receive(client.timeout()).orElseThrow().headers());
                assertEquals(Map.of("TraceParent", "own"), consumer.receive(client.timeout()).orElseThrow().headers());
            }

            TmcException plain = assertThrows(TmcException.class, () -> server.client().producer().connect());
            assertTrue(plain.detail().contains("speaks TLS"), plain::toString);
            TmcClient nameless = server.client().caFile(folder.resolve("ca.pem")).timeout(Duration.ofMillis(500));
            assertThrows(TmcException.class, () -> nameless.producer().connect());
            var unfit = assertThrows(IllegalArgumentException.class, () -> client.caFile(folder.resolve("ca.key")));
            assertTrue(unfit.getMessage().contains("ca.key holds no certificate"), unfit::toString);
        }
    }
}
