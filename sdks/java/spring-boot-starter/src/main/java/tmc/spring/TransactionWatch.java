package tmc.spring;

import java.util.function.Supplier;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.orm.jpa.JpaTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;

/**
 * Listens to each JDBC and JPA transaction manager. Only a listener runs after all of the application's callbacks,
 * can still stop the COMMIT, and knows whether one was sent.
 */
final class TransactionWatch implements BeanPostProcessor {
    private static final boolean HAS_JPA = Stream.of("org.springframework.orm.jpa.JpaTransactionManager",
            "jakarta.persistence.EntityManager")
            .allMatch(name -> ClassUtils.isPresent(name, TransactionWatch.class.getClassLoader()));

    @Override
    public Object postProcessBeforeInitialization(Object bean, String name) {
        if (bean instanceof DataSourceTransactionManager jdbc) {
            jdbc.addListener(new Listener(jdbc::getDataSource, false));
        } else if (HAS_JPA) {
            Jpa.watch(bean);
        }
        return bean;
    }

    /** Loaded only where JPA is. */
    private static final class Jpa {
        private Jpa() {
        }

        static void watch(Object bean) {
            if (bean instanceof JpaTransactionManager jpa) {
                jpa.addListener(new Listener(jpa::getDataSource, true));
            }
        }
    }

    /** A savepoint is no new transaction. */
    private record Listener(Supplier<DataSource> dataSource, boolean flushesInCommit)
            implements TransactionExecutionListener {
        @Override
        public void afterBegin(TransactionExecution transaction, Throwable failure) {
            if (failure == null && transaction.isNewTransaction() && dataSource.get() != null
                    && TransactionSynchronizationManager.isSynchronizationActive()) {
                CurrentTransaction current = new CurrentTransaction(dataSource.get(), flushesInCommit);
                TransactionSynchronizationManager.registerSynchronization(current);
                if (!transaction.isReadOnly()) {
                    current.markBegin();
                }
            }
        }

        @Override
        public void beforeCommit(TransactionExecution transaction) {
            if (transaction.isNewTransaction()) {
                CurrentTransaction.find().ifPresent(CurrentTransaction::justBeforeCommit);
            }
        }
    }
}
