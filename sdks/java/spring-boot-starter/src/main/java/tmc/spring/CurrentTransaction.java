package tmc.spring;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import javax.sql.DataSource;
import org.springframework.core.Ordered;
import org.springframework.dao.DataAccessException;
import org.springframework.jdbc.UncategorizedSQLException;
import org.springframework.jdbc.datasource.ConnectionHolder;
import org.springframework.jdbc.support.SQLExceptionSubclassTranslator;
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import tmc.client.Transaction;
import tmc.client.Verdict;
import tmc.client.jdbc.BeginMark;
import tmc.client.jdbc.Enlistment;
import tmc.client.jdbc.FencedProducer;

/** One physical transaction of a JDBC or JPA transaction manager. Spring suspends and resumes it with that. */
final class CurrentTransaction implements TransactionSynchronization {
    /** Those of the open {@link Tmc} beans. Transactions on other databases are left alone. */
    static final Set<FencedProducer> FENCES = ConcurrentHashMap.newKeySet();
    private static final Logger LOG = System.getLogger("tmc.spring");

    private final DataSource dataSource;
    /** JPA writes entities within its commit. */
    private final boolean flushesInCommit;
    private final Map<FencedProducer, Enlistment> enlistments = new LinkedHashMap<>();
    private BeginMark mark;
    private Exception markFailure;
    private boolean isCommitting;
    private boolean hasEnded;

    CurrentTransaction(DataSource dataSource, boolean flushesInCommit) {
        this.dataSource = dataSource;
        this.flushesInCommit = flushesInCommit;
    }

    static Optional<CurrentTransaction> find() {
        if (!TransactionSynchronizationManager.isSynchronizationActive()) {
            return Optional.empty();
        }
        return TransactionSynchronizationManager.getSynchronizations().stream()
                .filter(CurrentTransaction.class::isInstance).map(CurrentTransaction.class::cast).findFirst();
    }

    /** The current one, if it can write to this database. */
    static CurrentTransaction on(DataSource wanted, String caller) {
        CurrentTransaction current = find().orElse(null);
        String problem;
        if (!TransactionSynchronizationManager.isActualTransactionActive()) {
            problem = "there is none. Call it inside @Transactional";
        } else if (current == null || current.hasEnded) {
            problem = "this one has ended, or its manager is not a JDBC or JPA transaction manager bean";
        } else if (holder(wanted) == null || holder(wanted) != holder(current.dataSource)) {
            problem = "this one is on another DataSource";
        } else if (TransactionSynchronizationManager.isCurrentTransactionReadOnly()) {
            problem = "this one is read-only";
        } else {
            return current;
        }
        throw new IllegalTransactionStateException(caller + " needs a transaction, but " + problem);
    }

    /** So that code which repeats a transaction after a deadlock also knows this one. */
    static DataAccessException translate(String task, SQLException error) {
        DataAccessException known = new SQLExceptionSubclassTranslator().translate(task, null, error);
        return known == null ? new UncategorizedSQLException(task, null, error) : known;
    }

    /** Whether it will send is not known yet. A failure shows only if it does. */
    void markBegin() {
        ConnectionHolder own = holder(dataSource);
        if (own != null && FENCES.stream().anyMatch(fence -> holder(fence.dataSource()) == own)) {
            try {
                mark = BeginMark.set(own.getConnection());
            } catch (SQLException | RuntimeException error) {
                markFailure = error;
            }
        }
    }

    Connection connection() {
        return holder(dataSource).getConnection();
    }

    String send(FencedProducer producer, Transaction messages) {
        try {
            if (!enlistments.containsKey(producer)) {
                enlistments.put(producer, producer.enlist(connection()));
            }
            return enlistments.get(producer).send(messages);
        } catch (SQLException error) {
            throw translate("writing the fence row", error);
        }
    }

    /** It must throw no TransactionException, after which Spring would skip the rollback. */
    void justBeforeCommit() {
        try {
            if (!enlistments.isEmpty() && markFailure != null) {
                throw new SQLException("the transaction's start could not be marked", markFailure);
            }
            if (!enlistments.isEmpty() && mark != null) {
                mark.verify(true);
            }
            for (Enlistment enlistment : enlistments.values()) {
                enlistment.beforeCommit();
            }
        } catch (SQLException error) {
            throw translate("reading the fence rows before COMMIT", error);
        }
        isCommitting = true;
    }

    /** First, so that a send from another callback finds the transaction ended. */
    @Override
    public int getOrder() {
        return Ordered.HIGHEST_PRECEDENCE;
    }

    @Override
    public void savepoint(Object savepoint) {
        enlistments.values().forEach(enlistment -> enlistment.savepoint(savepoint));
    }

    @Override
    public void savepointRollback(Object savepoint) {
        enlistments.values().forEach(enlistment -> enlistment.rollBackTo(savepoint));
    }

    @Override
    public void afterCommit() {
        hasEnded = true;
        enlistments.values().forEach(enlistment -> enlistment.afterCommit(!flushesInCommit));
    }

    /** The status is no guide: Spring also says "rolled back" after a failed COMMIT that worked. */
    @Override
    public void afterCompletion(int status) {
        if (hasEnded) {
            return;
        }
        hasEnded = true;
        for (Enlistment enlistment : enlistments.values()) {
            if (!isCommitting) {
                enlistment.afterRollback();
            } else if (enlistment.afterFailedCommit(true) == Verdict.COMMIT) {
                LOG.log(Level.WARNING, "COMMIT failed, but the database has committed, so the messages are sent");
            }
        }
    }

    private static ConnectionHolder holder(DataSource source) {
        return TransactionSynchronizationManager.getResource(source) instanceof ConnectionHolder held ? held : null;
    }
}
