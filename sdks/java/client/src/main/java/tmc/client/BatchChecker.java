package tmc.client;

import java.util.List;
import java.util.Map;

/** Answers a check-back on several transactions of one stream, by id. An id that is left out is unknown. */
@FunctionalInterface
public interface BatchChecker {
    Map<String, Verdict> check(List<Check> checks) throws Exception;
}
