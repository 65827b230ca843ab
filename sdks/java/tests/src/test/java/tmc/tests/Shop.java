package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.sql.SQLException;
import java.util.List;
import tmc.client.Message;
import tmc.client.jdbc.Fence;
import tmc.client.jdbc.FencedProducer;
import tmc.client.jdbc.FencedTransaction;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.TmcServer;

/** A database, a server and a fenced producer, with the check-backs run by the SDK or by TMC. */
final class Shop implements AutoCloseable {
    /** Who runs the fence. */
    enum CheckedBy { SDK, TMC }

    final Database database;
    final TmcServer server;
    final FencedProducer producer;

    Shop(Engine engine, CheckedBy checker) {
        database = engine.newDatabase().withPayments();
        String fence = "[apps.default.fences.shop]\nurl = '" + database.tmcUrl + "'\n";
        server = new TmcServer((checker == CheckedBy.TMC ? fence : "") + TmcServer.QUEUE_ONLY);
        producer = (checker == CheckedBy.TMC ? fence().checkedByTmc() : fence()).connect(server.client().producer());
    }

    /** A payment and its message. It gives the id. */
    static String sell(FencedProducer producer, String name) throws SQLException {
        return producer.transaction(transaction -> sell(transaction, name));
    }

    static String sell(FencedTransaction transaction, String name) throws SQLException {
        Database.pay(transaction.connection(), name);
        return transaction.send(Message.of("paid", name));
    }

    Fence fence() {
        return Fence.of("shop", database.pool);
    }

    /** Exactly these are both paid and published. */
    void assertSold(String... names) {
        assertEquals(List.of(names), database.payments());
        assertEquals(List.of(names), server.published().stream().sorted().toList());
    }

    @Override
    public void close() {
        producer.close();
        server.close();
        database.close();
    }
}
