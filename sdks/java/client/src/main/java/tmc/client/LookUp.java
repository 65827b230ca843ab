package tmc.client;

import io.grpc.Status;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import tmc.v1.Model;
import tmc.v1.TransactionsGrpc;
import tmc.v1.TransactionsOuterClass.GetRequest;

/** Reads transactions over a session's connection, and repeats that through reconnects until its deadline. */
final class LookUp {
    private static final int AT_ONCE = 64;

    private final Link<?> link;
    private final String stream;
    private final long deadline;
    private final Map<String, Model.Transaction> found = new HashMap<>();
    private TmcException trouble;

    LookUp(Link<?> link, String stream, Duration timeout) {
        this.link = link;
        this.stream = stream;
        deadline = System.nanoTime() + timeout.toNanos();
    }

    Map<String, Model.Transaction> find(Collection<String> ids) {
        Set<String> open = new LinkedHashSet<>(ids);
        try {
            int failures = 0;
            while (!open.isEmpty()) {
                if (link.hasEnded()) {
                    throw TmcException.closed();
                }
                if (deadline - System.nanoTime() <= 0) {
                    throw TmcException.deadline(trouble);
                }
                int before = open.size();
                ask(open);
                if (open.size() == before) {
                    TimeUnit.NANOSECONDS.sleep(Math.min(Link.backoffNanos(failures++), deadline - System.nanoTime()));
                }
            }
        } catch (InterruptedException interrupted) {
            throw TmcException.interrupted();
        }
        return found;
    }

    /** Asks about some of the ids, and removes those that get an answer. */
    private void ask(Set<String> open) throws InterruptedException {
        Line<?> line = link.openLine();
        if (line == null) {
            trouble = link.trouble();
            return;
        }
        var server = TransactionsGrpc.newFutureStub(line.channel())
                .withDeadlineAfter(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
        Map<String, Future<Model.Transaction>> replies = new HashMap<>();
        GetRequest.Builder request = GetRequest.newBuilder().setStream(stream);
        open.stream().limit(AT_ONCE).forEach(id -> replies.put(id, server.get(request.setId(id).build())));
        for (var reply : replies.entrySet()) {
            if (take(reply.getKey(), reply.getValue())) {
                open.remove(reply.getKey());
            }
        }
    }

    private boolean take(String id, Future<Model.Transaction> reply) throws InterruptedException {
        try {
            Model.Transaction transaction = reply.get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
            if (transaction.getId().equals(id) && !transaction.getState().isEmpty()) {
                found.put(id, transaction);
                return true;
            }
            trouble = TmcException.badReply("the server did not answer with the transaction");
        } catch (ExecutionException failed) {
            trouble = TmcException.of(Status.fromThrowable(failed), Status.trailersFromThrowable(failed));
            if (trouble.code().equals("unknown_transaction")) {
                return true;
            }
            if (!trouble.isPassing()) {
                throw trouble;
            }
        } catch (TimeoutException late) {
            throw TmcException.deadline(trouble);
        }
        return false;
    }
}
