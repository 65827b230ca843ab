package tmc.client;

/** What became of a business transaction. */
public enum Verdict {
    COMMIT,
    /** It did not commit, and never will. */
    ROLLBACK,
    /** TMC asks again later. */
    UNKNOWN
}
