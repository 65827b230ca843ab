package tmc.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import tmc.v1.TransactionsOuterClass;
import tmc.v1.TransactionsOuterClass.Calls;
import tmc.v1.TransactionsOuterClass.OpenSession;
import tmc.v1.TransactionsOuterClass.SessionRequest;

/** How calls are put into frames. */
class BacklogTest {
    private static SessionCall<Void> commit(String id) {
        return new SessionCall<>(TransactionsOuterClass.Call.newBuilder().setCommit(id), id, null, Duration.ofHours(1));
    }

    @Test
    void framesKeepTheOrderOfCallsAndTheLimitsOfTheServerThroughReconnects() throws IOException {
        Random random = new Random(1);
        List<String> sent = Stream.generate(() -> "x".repeat(1 + random.nextInt(400))).limit(500).toList();
        Session session = new Session(TmcClient.of("127.0.0.1:1"), OpenSession.getDefaultInstance(), null);
        Backlog<SessionCall<?>> backlog = session.backlog;
        backlog.limit(1000, 4);
        sent.forEach(id -> backlog.add(commit(id)));
        List<String> seen = new ArrayList<>();
        while (!backlog.isEmpty()) {
            if (random.nextInt(5) == 0) {
                IntStream.range(0, 3).forEach(lost -> backlog.nextFlight(session::goTogether));
                backlog.disconnected(TmcException.unavailable("cut"));
            }
            byte[] frame = session.frame(backlog.nextFlight(session::goTogether));
            Calls calls = SessionRequest.parseFrom(frame).getCalls();
            assertTrue(frame.length <= 1000 && calls.getCallsCount() <= 4);
            calls.getCallsList().forEach(call -> seen.add(call.getCommit()));
            backlog.land(calls.getNumber(), flight -> true).forEach(call -> backlog.take(call, null));
        }
        assertEquals(sent, seen);
    }
}
