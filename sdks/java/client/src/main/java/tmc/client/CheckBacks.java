package tmc.client;

import java.lang.System.Logger.Level;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import tmc.v1.TransactionsOuterClass.CheckAnswer;
import tmc.v1.TransactionsOuterClass.CheckBack;
import tmc.v1.TransactionsOuterClass.SessionOpened;

/** Runs a checker on threads of its own, and gathers the verdicts that are in before the server stops waiting. */
final class CheckBacks {
    /** The server waits 10 seconds, and a late answer would lose the verdicts that are in. */
    private static final long ANSWER_WITHIN_SECONDS = 8;
    /** The server asks again about what is turned away past this. */
    private static final int WAITING_CHECKS = 16_384;
    private static final int ERROR_CHARS = 500;

    private final BatchChecker checker;
    private final int batch;
    /** The fence that the checker runs, or null. */
    private final String fence;
    private final ThreadPoolExecutor threads;

    CheckBacks(BatchChecker checker, int batch, String fence, int concurrency) {
        this.checker = checker;
        this.batch = batch;
        this.fence = fence;
        threads = new ThreadPoolExecutor(concurrency, concurrency, 1, TimeUnit.MINUTES,
                new LinkedBlockingQueue<>(WAITING_CHECKS), Link.daemons("tmc-check"));
        threads.allowCoreThreadTimeOut(true);
    }

    CompletableFuture<CheckAnswer> answer(CheckBack checkBack, SessionOpened session) {
        // A fence says nothing of a transaction that does not write to it.
        List<Check> checks = checkBack.getTransactionsList().stream()
                .filter(transaction -> fence == null || fence.equals(transaction.getFence()))
                .map(transaction -> new Check(session, transaction)).collect(Collectors.toCollection(ArrayList::new));
        // Checks that hang must not be in front of the same others every time.
        Collections.shuffle(checks);
        Verdicts verdicts = new Verdicts(checks.size());
        List<Future<?>> running = new ArrayList<>();
        for (int from = 0; from < checks.size(); from += batch) {
            List<Check> part = checks.subList(from, Math.min(from + batch, checks.size()));
            try {
                running.add(threads.submit(() -> check(part, verdicts)));
            } catch (RejectedExecutionException full) {
                verdicts.fail(part, "too many checks are waiting in this producer");
            }
        }
        return verdicts.isComplete.completeOnTimeout(false, ANSWER_WITHIN_SECONDS, TimeUnit.SECONDS)
                .thenApply(isComplete -> {
                    if (!isComplete) {
                        verdicts.fail(List.of(), "the checker did not finish in " + ANSWER_WITHIN_SECONDS + " seconds");
                        running.forEach(check -> check.cancel(true));
                        threads.purge();
                    }
                    return verdicts.answer().setNumber(checkBack.getNumber()).setFenced(fence != null).build();
                });
    }

    void close() {
        threads.shutdownNow();
    }

    private void check(List<Check> checks, Verdicts verdicts) {
        try {
            verdicts.add(checks, checker.check(checks));
        } catch (Exception | Error failure) {
            verdicts.fail(checks, String.format("the checker failed: %." + ERROR_CHARS + "s", failure));
        }
    }

    /** One check-back's answer, as far as it has got. */
    private static final class Verdicts {
        final CompletableFuture<Boolean> isComplete = new CompletableFuture<>();
        private final CheckAnswer.Builder answer = CheckAnswer.newBuilder();
        private int missing;
        private boolean anyWorked;
        private String failure;

        Verdicts(int checks) {
            missing = checks;
            count(List.of());
        }

        synchronized void add(List<Check> checks, Map<String, Verdict> verdicts) {
            for (Check check : checks) {
                Verdict verdict = verdicts.get(check.id());
                if (verdict == Verdict.COMMIT) {
                    answer.addCommit(check.id());
                } else if (verdict == Verdict.ROLLBACK) {
                    answer.addRollback(check.id());
                }
            }
            anyWorked = true;
            count(checks);
        }

        synchronized void fail(List<Check> checks, String why) {
            failure = failure == null ? why : failure;
            count(checks);
        }

        synchronized CheckAnswer.Builder answer() {
            if (failure != null) {
                Link.LOG.log(Level.WARNING, "a check-back has no verdict on some transactions: {0}", failure);
            }
            // An error voids the whole answer.
            return failure == null || anyWorked ? answer.clone() : answer.clone().setError(failure);
        }

        private void count(List<Check> checks) {
            missing -= checks.size();
            if (missing == 0) {
                isComplete.complete(true);
            }
        }
    }
}
