package tmc.bank;

import org.springframework.context.annotation.Profile;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;
import tmc.client.Message;
import tmc.spring.Tmc;

/** The sending half of a transfer. */
@Service
@Profile("sender")
class Debits {
    private final JdbcTemplate database;
    private final Tmc tmc;

    Debits(JdbcTemplate database, Tmc tmc) {
        this.database = database;
        this.tmc = tmc;
    }

    @Transactional
    public void pay(Order order) {
        if (database.update("UPDATE orders SET state = 'paid' WHERE id = ? AND state = 'open'", order.id()) == 0) {
            return;
        }
        tmc.send(Message.of("transfers", order.target() + " " + order.amount()).key(String.valueOf(order.target())));
        if (database.update("UPDATE accounts SET balance = balance - ? WHERE id = ? AND balance >= ?",
                order.amount(), order.source(), order.amount()) == 0) {
            throw new InsufficientFunds();
        }
    }

    /** Rolls back the order's state, and its message. */
    static final class InsufficientFunds extends RuntimeException {
        private static final long serialVersionUID = 1;
    }
}
