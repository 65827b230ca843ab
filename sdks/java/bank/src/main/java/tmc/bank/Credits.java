package tmc.bank;

import org.springframework.context.annotation.Profile;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.stereotype.Component;
import tmc.client.jdbc.Inbox;
import tmc.spring.TmcInbox;

/** The receiving half of a transfer. */
@Component
@Profile("receiver")
class Credits {
    private final JdbcTemplate database;
    private final TmcInbox inbox;

    Credits(JdbcTemplate database, TmcInbox inbox) {
        this.database = database;
        this.inbox = inbox;
    }

    @KafkaListener(topics = "transfers")
    void credit(@Header(Inbox.ID_HEADER) String id, @Payload String transfer) {
        int target = Integer.parseInt(transfer.split(" ")[0]);
        long amount = Long.parseLong(transfer.split(" ")[1]);
        inbox.once("credits", id, () -> {
            if (database.update("UPDATE accounts SET balance = balance + ? WHERE id = ?", amount, target) == 0) {
                throw new IllegalStateException("there is no account " + target);
            }
        });
    }
}
