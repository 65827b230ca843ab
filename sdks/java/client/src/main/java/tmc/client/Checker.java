package tmc.client;

/** Answers a check-back on one transaction. An exception, null or a check that hangs is unknown. */
@FunctionalInterface
public interface Checker {
    Verdict check(Check check) throws Exception;
}
