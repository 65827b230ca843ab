package tmc.client;

/** Runs the business transaction for messages that are prepared under this id. An exception or null is unknown. */
@FunctionalInterface
public interface TransactionExecutor {
    Verdict execute(String id) throws Exception;
}
