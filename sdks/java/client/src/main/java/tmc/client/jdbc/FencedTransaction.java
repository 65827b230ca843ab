package tmc.client.jdbc;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import tmc.client.Message;
import tmc.client.Transaction;

/** What the work of {@link FencedProducer#transaction} gets. It belongs to that thread, until the work returns. */
public final class FencedTransaction {
    private final Connection connection;
    private final Enlistment enlistment;
    private Connection guarded;

    FencedTransaction(Connection connection, Enlistment enlistment) {
        this.connection = connection;
        this.enlistment = enlistment;
    }

    /** Savepoints work, and undo the messages sent since. The SDK alone commits, rolls back and closes. */
    public Connection connection() {
        if (guarded == null) {
            guarded = (Connection) Proxy.newProxyInstance(FencedTransaction.class.getClassLoader(),
                    new Class<?>[] {Connection.class}, this::guard);
        }
        return guarded;
    }

    /** See {@link Enlistment#send}. */
    public String send(Transaction messages) throws SQLException {
        return enlistment.send(messages);
    }

    public String send(Message message) throws SQLException {
        return send(Transaction.of(message));
    }

    private Object guard(Object proxy, Method method, Object[] arguments) throws Throwable {
        String name = method.getName();
        if (name.equals("commit") || name.equals("rollback") && arguments == null
                || name.equals("setAutoCommit") && (Boolean) arguments[0]) {
            throw new SQLException(name + " is the SDK's to call: return to commit, and throw to roll back");
        }
        if (name.equals("close")) {
            return null;
        }
        if (name.equals("equals")) {
            return proxy == arguments[0];
        }
        Object result;
        try {
            result = method.invoke(connection, arguments);
        } catch (InvocationTargetException failed) {
            throw failed.getCause();
        }
        if (name.equals("setSavepoint")) {
            enlistment.savepoint(result);
        } else if (name.equals("rollback")) {
            enlistment.rollBackTo(arguments[0]);
        }
        return result;
    }
}
