package tmc.bank;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.springframework.context.annotation.Profile;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;

/** Works through the open orders, several at once. One that fails stays open, and is tried again. */
@Component
@Profile("sender")
class Teller implements AutoCloseable {
    private static final Logger LOG = System.getLogger(Teller.class.getName());

    private final JdbcTemplate database;
    private final Debits debits;
    private final ExecutorService threads = Executors.newFixedThreadPool(8);

    Teller(JdbcTemplate database, Debits debits) {
        this.database = database;
        this.debits = debits;
    }

    @Scheduled(fixedDelay = 20)
    void payOpenOrders() throws InterruptedException {
        List<Order> orders = database.query("SELECT * FROM orders WHERE state = 'open' ORDER BY id LIMIT 500",
                (row, number) -> new Order(row.getInt("id"), row.getInt("source"), row.getInt("target"),
                        row.getLong("amount")));
        threads.invokeAll(orders.stream().map(order -> Executors.callable(() -> pay(order))).toList());
    }

    @Override
    public void close() {
        threads.shutdownNow();
    }

    private void pay(Order order) {
        try {
            debits.pay(order);
        } catch (Debits.InsufficientFunds refused) {
            database.update("UPDATE orders SET state = 'refused' WHERE id = ? AND state = 'open'", order.id());
        } catch (RuntimeException error) {
            LOG.log(Level.WARNING, "order {0} failed: {1}", order.id(), error.toString());
        }
    }
}
