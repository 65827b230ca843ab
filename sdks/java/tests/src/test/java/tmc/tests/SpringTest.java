package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.persistence.EntityManagerFactory;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.springframework.dao.DataAccessException;
import org.springframework.orm.jpa.SharedEntityManagerCreator;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.interceptor.TransactionAspectSupport;
import tmc.client.TmcException;
import tmc.testbed.Engine;
import tmc.testbed.Waiting;

/** The starter with each transaction manager on each database. */
class SpringTest {
    /** Savepoints come with the JDBC transaction manager. */
    abstract static class Jdbc extends SpringCases {
        Jdbc(Engine engine) {
            super(engine);
        }

        @Test
        void aMessageLivesInTheSavepointOfItsWork() throws Throwable {
            work.required(() -> {
                assertThrows(IllegalStateException.class, () -> work.nested(() -> sellAndFail("first of all")));
                sell("a");
                work.nested(() -> {
                    sell("b");
                    assertThrows(IllegalStateException.class, () -> work.nested(() -> {
                        work.nested(() -> sell("released, and then undone"));
                        sellAndFail("undone");
                    }));
                });
                assertThrows(TmcException.class, () -> work.nested(() -> tmc.send("no such topic", "")));
                sell("c");
            });
            assertThrows(IllegalStateException.class, () -> work.required(() -> {
                work.nested(() -> sell("released, and then rolled back"));
                sellAndFail("rolled back");
            }));
            assertSold("a", "b", "c");
        }

        @Test
        void aSavepointOfTheApplicationsOwn() throws Throwable {
            work.required(() -> {
                sell("a");
                TransactionStatus status = TransactionAspectSupport.currentTransactionStatus();
                Object savepoint = status.createSavepoint();
                sell("undone");
                status.rollbackToSavepoint(savepoint);
            });
            assertSold("a");
        }
    }

    /** JPA writes its entities during the commit. */
    abstract static class Jpa extends SpringCases {
        Jpa(Engine engine) {
            super(engine, SpringShop.WithJpa.class);
        }

        private void persist(String name, Runnable onWritten) {
            SharedEntityManagerCreator.createSharedEntityManager(shop.context.getBean(EntityManagerFactory.class))
                    .persist(new Payment(name, onWritten));
        }

        @Test
        void anEntityThatCannotBeWrittenTakesTheMessageWithIt() throws Throwable {
            work.required(() -> persist("a", () -> send("a")));
            assertThrows(DataAccessException.class, () -> work.required(() -> {
                send("b");
                persist("a", () -> { });
            }));
            assertSold("a");
        }

        @Test
        void anErrorThatIsSwallowedDuringTheFlush() throws Throwable {
            work.required(() -> {
                send("a");
                persist("a", () -> Waiting.unchecked(() -> {
                    shop.database.abortTransaction(connection());
                    return null;
                }));
            });
            assertSold();
        }
    }

    /** JDBC on PostgreSQL. */
    @Nested
    class JdbcOnPostgres extends Jdbc {
        JdbcOnPostgres() {
            super(Engine.POSTGRES);
        }
    }

    /** JDBC on MySQL. */
    @Nested
    class JdbcOnMysql extends Jdbc {
        JdbcOnMysql() {
            super(Engine.MYSQL);
        }
    }

    /** JPA on PostgreSQL. */
    @Nested
    class JpaOnPostgres extends Jpa {
        JpaOnPostgres() {
            super(Engine.POSTGRES);
        }
    }

    /** JPA on MySQL. */
    @Nested
    class JpaOnMysql extends Jpa {
        JpaOnMysql() {
            super(Engine.MYSQL);
        }
    }
}
