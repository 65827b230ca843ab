package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.function.Executable;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.UnexpectedRollbackException;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.event.TransactionPhase;
import org.springframework.transaction.event.TransactionalEventListener;
import org.springframework.transaction.interceptor.TransactionAspectSupport;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import tmc.client.Message;
import tmc.client.TmcException;
import tmc.spring.Tmc;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.Faults;

/** What holds for {@code tmc.send} under every transaction manager. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class SpringCases {
    SpringShop shop;
    Work work;
    Tmc tmc;
    private final Engine engine;
    private final Class<?>[] beans;
    /** Each message of this test, by its body. */
    private final Map<String, String> ids = new HashMap<>();

    SpringCases(Engine engine, Class<?>... more) {
        this.engine = engine;
        beans = Stream.concat(Stream.of(Work.class), Stream.of(more)).toArray(Class<?>[]::new);
    }

    /** An application's service. */
    static class Work {
        @Transactional(rollbackFor = Exception.class)
        public void required(Executable body) throws Throwable {
            body.execute();
        }

        @Transactional(propagation = Propagation.REQUIRES_NEW)
        public void requiresNew(Executable body) throws Throwable {
            body.execute();
        }

        @Transactional(propagation = Propagation.NESTED)
        public void nested(Executable body) throws Throwable {
            body.execute();
        }

        @Transactional(propagation = Propagation.NOT_SUPPORTED)
        public void suspended(Executable body) throws Throwable {
            body.execute();
        }

        @Transactional(readOnly = true)
        public void readOnly(Executable body) throws Throwable {
            body.execute();
        }

        @TransactionalEventListener(phase = TransactionPhase.BEFORE_COMMIT)
        public void beforeCommit(Executable body) throws Throwable {
            body.execute();
        }
    }

    @BeforeAll
    void start() {
        shop = new SpringShop(engine, beans);
        work = shop.context.getBean(Work.class);
        tmc = shop.context.getBean(Tmc.class);
    }

    @BeforeEach
    void forget() {
        ids.clear();
        shop.database.sql.update("DELETE FROM payments");
    }

    @AfterAll
    void stop() {
        shop.close();
    }

    Connection connection() {
        return DataSourceUtils.getConnection(shop.database.pool);
    }

    void send(String name) {
        ids.put(name, tmc.send("paid", name));
    }

    void sell(String name) throws SQLException {
        Database.pay(connection(), name);
        send(name);
    }

    void sellAndFail(String name) throws SQLException {
        sell(name);
        throw new IllegalStateException(name);
    }

    /** Exactly these are paid and committed, and the SDK itself has rolled back every other message. */
    void assertSold(String... names) {
        assertEquals(List.of(names), shop.database.payments());
        assertTrue(ids.keySet().containsAll(List.of(names)));
        ids.forEach((name, id) -> shop.server.assertDecided(id,
                (List.of(names).contains(name) ? "commit" : "rollback") + " by producer"));
    }

    @Test
    void messagesFollowTheTransaction() throws Throwable {
        work.required(() -> {
            sell("a");
            work.required(() -> sell("b"));
            assertEquals("prepared", shop.server.get(ids.get("b")).getState());
        });
        assertThrows(IllegalStateException.class, () -> work.required(() -> sellAndFail("c")));
        assertSold("a", "b");
    }

    @Test
    void rollbackOnly() throws Throwable {
        work.required(() -> {
            sell("marked");
            TransactionAspectSupport.currentTransactionStatus().setRollbackOnly();
        });
        assertThrows(UnexpectedRollbackException.class, () -> work.required(() -> {
            sell("outer");
            assertThrows(IllegalStateException.class, () -> work.required(() -> sellAndFail("inner")));
        }));
        assertSold();
    }

    @Test
    void requiresNew() throws Throwable {
        assertThrows(IllegalStateException.class, () -> work.required(() -> {
            sell("outer lost");
            work.requiresNew(() -> sell("inner kept"));
            sellAndFail("outer lost too");
        }));
        work.required(() -> {
            assertThrows(IllegalStateException.class, () -> work.requiresNew(() -> sellAndFail("inner lost")));
            sell("outer kept");
        });
        assertSold("inner kept", "outer kept");
    }

    @Test
    void aSwallowedErrorThatEndedTheTransaction() {
        assertThrows(RuntimeException.class, () -> work.required(() -> {
            sell("in the method");
            shop.database.abortTransaction(connection());
        }));
        assertThrows(RuntimeException.class, () -> work.required(() -> shop.context.publishEvent((Executable) () -> {
            sell("in a listener");
            shop.database.abortTransaction(connection());
        })));
        assertThrows(RuntimeException.class, () -> work.required(() -> {
            Database.pay(connection(), "before the send");
            shop.database.abortTransaction(connection());
            send("before the send");
        }));
        assertSold();
    }

    @Test
    void aSendJustBeforeTheCommit() throws Throwable {
        work.required(() -> shop.context.publishEvent((Executable) () -> sell("a")));
        assertSold("a");
    }

    @Test
    void aCheckBackThatCameFirstStopsTheCommitEvenIfItIsIgnored() {
        shop.database.faults.before(Faults.Step.FENCE_INSERT, real -> shop.server.check(shop.server.newestId()));
        ProducerTest.assertFails("aborted", TmcException.Outcome.NONE, () -> work.required(
                () -> ProducerTest.assertFails("fenced", TmcException.Outcome.NONE, () -> sell("a"))));
        shop.server.assertDecided(shop.server.newestId(), "rollback by check_back");
        assertSold();
    }

    @Test
    void aCommitOfUnknownOutcome() {
        shop.database.faults.loseCommitReply();
        assertThrows(RuntimeException.class, () -> work.required(() -> sell("reply lost")));
        shop.database.faults.loseCommitRequest();
        assertThrows(RuntimeException.class, () -> work.required(() -> sell("request lost")));
        assertSold("reply lost");
    }

    /** Spring then rolls back, and says so, whatever became of the COMMIT. */
    @Test
    void aCommitThatFailsOnALiveConnection() {
        for (boolean works : List.of(true, false)) {
            shop.database.faults.before(Faults.Step.COMMIT, real -> {
                if (works) {
                    real.commit();
                }
                throw new SQLException("could not serialize", "40001");
            });
            assertThrows(RuntimeException.class, () -> work.required(() -> sell(works ? "worked" : "failed")));
        }
        assertSold("worked");
    }

    @Test
    void aSendWithNoTransactionToJoinIsRefused() throws Throwable {
        assertRefused("there is none");
        work.required(() -> work.suspended(() -> assertRefused("there is none")));
        work.readOnly(() -> assertRefused("read-only"));
        work.required(() -> TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
            @Override
            public void afterCommit() {
                assertRefused("has ended");
            }
        }));
        JdbcTransactionManager other = new JdbcTransactionManager(new DriverManagerDataSource(shop.database.jdbcUrl));
        shop.context.getAutowireCapableBeanFactory().initializeBean(other, "other");
        work.required(() -> new TransactionTemplate(other).executeWithoutResult(status -> assertRefused("another")));
        shop.server.assertDecided(tmc.sendNow(Message.of("paid", "a")), "commit by producer");
    }

    private void assertRefused(String why) {
        String message = assertThrows(IllegalTransactionStateException.class, () -> send("a")).getMessage();
        assertTrue(message.contains(why), message);
    }
}
