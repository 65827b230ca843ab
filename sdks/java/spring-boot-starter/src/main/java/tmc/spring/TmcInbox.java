package tmc.spring;

import java.sql.SQLException;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.sql.DataSource;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;
import tmc.client.jdbc.Inbox;

/** The inbox in a Spring transaction, for messages from any broker. */
public class TmcInbox implements AutoCloseable {
    /** Each has a thread that prunes it. A consumer's name is a constant, so there are few. */
    private static final int MOST_CONSUMERS = 1000;

    private final DataSource dataSource;
    private final TransactionTemplate transactions;
    private final Duration retention;
    private final Map<String, Inbox> inboxes = new ConcurrentHashMap<>();

    public TmcInbox(DataSource dataSource, PlatformTransactionManager manager, Duration retention) {
        this.dataSource = dataSource;
        this.transactions = new TransactionTemplate(manager);
        this.retention = retention;
    }

    /**
     * Runs the work unless this consumer has handled the message before. It joins the current transaction, or else
     * runs one of its own.
     *
     * @param messageId the header tmc-id
     * @return false for a duplicate
     */
    public boolean once(String consumer, String messageId, Runnable work) {
        if (inboxes.size() >= MOST_CONSUMERS && !inboxes.containsKey(consumer)) {
            throw new IllegalArgumentException("too many consumer names: the name comes first, and then the id");
        }
        Inbox inbox = inboxes.computeIfAbsent(consumer, name -> new Inbox(name, dataSource, retention));
        return Boolean.TRUE.equals(transactions.execute(status -> {
            try {
                return inbox.handle(CurrentTransaction.on(dataSource, "the inbox").connection(), messageId,
                        connection -> work.run());
            } catch (SQLException error) {
                throw CurrentTransaction.translate("writing the inbox row", error);
            }
        }));
    }

    @Override
    public void close() {
        inboxes.values().forEach(Inbox::close);
    }
}
