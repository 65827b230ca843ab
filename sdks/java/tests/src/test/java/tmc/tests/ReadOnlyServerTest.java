package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;
import tmc.client.jdbc.Fence;
import tmc.client.jdbc.FencedProducer;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.TmcServer;

/** A server that takes no writes may be a replica, whose missing row means nothing. */
@Isolated
class ReadOnlyServerTest {
    /** PostgreSQL refuses the insert by itself, while MySQL lets a privileged user write all the same. */
    @Test
    void itGetsNoSay() {
        try (Database database = Engine.MYSQL.newDatabase(); TmcServer server = new TmcServer();
                FencedProducer shop = Fence.of("shop", database.pool).connect(server.client().producer())) {
            String id = shop.producer().prepare(ProducerTest.paid("a").fence("shop"));
            database.script("SET GLOBAL read_only = 1");
            try {
                server.check(id);
            } finally {
                database.script("SET GLOBAL read_only = 0");
            }
            assertEquals("prepared", server.get(id).getState());
            assertTrue(server.get(id).toString().contains("read-only"), server.get(id)::toString);
            server.checkUntilDecided(id, "rollback by check_back");
        }
    }
}
