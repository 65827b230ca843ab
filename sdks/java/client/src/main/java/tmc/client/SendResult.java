package tmc.client;

import java.util.Optional;

/**
 * How {@link Producer#sendInTransaction} ended.
 *
 * @param verdict what the executor said
 * @param decisionError why TMC did not confirm that verdict. The business transaction stands as it is, so do not run
 *     it again: a check-back settles the messages.
 */
public record SendResult(String id, Verdict verdict, Optional<TmcException> decisionError) {
}
