package tmc.testbed;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import javax.sql.DataSource;
import org.springframework.jdbc.datasource.DelegatingDataSource;

/** Real connections, which can be paused or cut at a chosen step. */
public final class Faults extends DelegatingDataSource {
    /** Where a fault strikes: just before this. */
    public enum Step { FENCE_INSERT, COMMIT }

    /** Gets the real connection. */
    @FunctionalInterface
    public interface Action {
        void run(Connection real) throws Exception;
    }

    private record Fault(Action action, boolean cuts) {
    }

    private final Map<Step, Fault> armed = new ConcurrentHashMap<>();
    private volatile boolean isDown;

    Faults(DataSource real) {
        super(real);
    }

    /** Once. The step then goes on. */
    public void before(Step step, Action action) {
        armed.put(step, new Fault(action, false));
    }

    /** Once. The application loses its connection during COMMIT, while the action plays the database's side. */
    public void cutCommit(Action action) {
        armed.put(Step.COMMIT, new Fault(action, true));
    }

    public void loseCommitReply() {
        cutCommit(real -> {
            real.commit();
            real.close();
        });
    }

    public void loseCommitRequest() {
        cutCommit(Connection::close);
    }

    public void setDown(boolean down) {
        isDown = down;
    }

    @Override
    public Connection getConnection() throws SQLException {
        if (isDown) {
            throw lost();
        }
        Connection real = super.getConnection();
        AtomicBoolean isCut = new AtomicBoolean();
        return (Connection) Proxy.newProxyInstance(getClass().getClassLoader(), new Class<?>[] {Connection.class},
                (proxy, method, arguments) -> call(real, isCut, method, arguments));
    }

    private Object call(Connection real, AtomicBoolean isCut, Method method, Object[] arguments) throws Throwable {
        Fault fault = null;
        if (method.getName().equals("commit")) {
            fault = armed.remove(Step.COMMIT);
        } else if (method.getName().equals("prepareStatement")
                && arguments[0].toString().startsWith("INSERT INTO tmc_fence")) {
            fault = armed.remove(Step.FENCE_INSERT);
        }
        if (fault != null) {
            isCut.set(fault.cuts);
            fault.action.run(real);
        }
        if ((isCut.get() || isDown) && method.getDeclaringClass() != Object.class) {
            throw lost();
        }
        try {
            return method.invoke(real, arguments);
        } catch (InvocationTargetException failed) {
            throw failed.getCause();
        }
    }

    private static SQLException lost() {
        return new SQLException("the connection is lost", "08006");
    }
}
