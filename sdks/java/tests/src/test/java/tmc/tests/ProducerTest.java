package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import tmc.client.Message;
import tmc.client.Producer;
import tmc.client.SendResult;
import tmc.client.TmcClient;
import tmc.client.TmcException;
import tmc.client.Transaction;
import tmc.client.Verdict;
import tmc.testbed.TmcServer;

/** The session, against the real server. */
class ProducerTest {
    private static final Duration SHORT = Duration.ofMillis(500);

    private final TmcServer server = new TmcServer();
    private final Producer producer = server.client().producer().origin("web-1").connect();

    static Transaction paid(String body) {
        return Transaction.of(Message.of("paid", body));
    }

    static TmcException assertFails(String code, TmcException.Outcome outcome, Executable call) {
        Throwable thrown = assertThrows(Exception.class, call);
        TmcException error = assertInstanceOf(TmcException.class,
                thrown instanceof CompletionException ? thrown.getCause() : thrown);
        assertEquals(code + " " + outcome, error.code() + " " + error.outcome(), error::toString);
        return error;
    }

    @AfterEach
    void stop() {
        producer.close();
        server.close();
    }

    @Test
    void onlyWhatIsCommittedIsPublished() {
        String kept = producer.prepare(paid("kept"));
        String dropped = producer.prepareAsync(paid("dropped")).join();
        assertEquals(List.of(), server.published());
        producer.commit(kept);
        producer.rollbackAsync(dropped).join();
        producer.send(paid("at once"));
        assertEquals(List.of("kept", "at once"), server.published());
        assertEquals("web-1", server.get(kept).getOrigin());
        assertEquals("default/orders", producer.app() + "/" + producer.stream());
        assertEquals(Set.of(kept), producer.lookUp(List.of(kept, "never prepared")).keySet());
    }

    @Test
    void aRefusalSaysThatNothingHappened() {
        String id = producer.send(paid("a"));
        TmcException error = assertFails("already_committed", TmcException.Outcome.NONE, () -> producer.rollback(id));
        assertEquals(Optional.of(id), error.transactionId());
        assertEquals(Optional.of("committed"), error.state());
        assertFails("unknown_topic", TmcException.Outcome.NONE,
                producer.prepareAsync(Transaction.of(Message.of("other", "a")))::join);
        assertFails("unknown_stream", TmcException.Outcome.NONE, server.client().producer().stream("other")::connect);
    }

    @Test
    void aCallPastTheFrameLimitFailsAlone() {
        var huge = producer.prepareAsync(Transaction.of(Message.of("paid", new byte[20 << 20])));
        producer.send(paid("small"));
        assertFails("too_large", TmcException.Outcome.NONE, huge::join);
        assertEquals(List.of("small"), server.published());
    }

    @Test
    void aKeySelectsTheApplication() {
        try (TmcServer locked = new TmcServer("[apps.shop]\nkeys = ['a-long-enough-key-for-the-shop']");
                Producer shop = locked.client().key(" a-long-enough-key-for-the-shop\n").producer().connect()) {
            assertEquals("shop", shop.app());
            assertEquals(1, shop.lookUp(List.of(shop.send(paid("a")))).size());
            assertFails("unauthenticated", TmcException.Outcome.NONE, locked.client().key("wrong").producer()::connect);
        }
    }

    @Test
    void aServerIsFoundByItsName() {
        try (Producer named = TmcClient.of(server.address.replace("127.0.0.1", "localhost")).producer().connect()) {
            server.assertDecided(named.send(paid("a")), "commit by producer");
        }
    }

    @Test
    void callsAreRepeatedThroughARestart() {
        server.process.signal("STOP");
        List<CompletableFuture<Void>> calls = IntStream.range(0, 900)
                .mapToObj(number -> producer.prepareAsync(paid("" + number)).thenCompose(producer::commitAsync))
                .toList();
        server.process.restart();
        calls.forEach(CompletableFuture::join);
        List<String> published = server.published();
        assertEquals(900, published.size());
        assertEquals(900, Set.copyOf(published).size());
    }

    @Test
    void aCallbackMayWaitForAnotherCall() {
        producer.prepareAsync(paid("a")).thenAccept(producer::commit).join();
        producer.prepareAsync(paid("b")).thenAccept(id -> producer.commitAsync(id).join()).join();
        assertEquals(List.of("a", "b"), server.published());
    }

    @Test
    void aMissedDeadlineSaysWhetherTheCallWasSent() {
        server.process.signal("STOP");
        TmcException sent = assertFails("deadline_exceeded", TmcException.Outcome.UNKNOWN,
                () -> producer.withTimeout(SHORT).send(paid("once")));
        server.process.signal("CONT");
        producer.send(paid("once").id(sent.transactionId().orElseThrow()));
        assertEquals(List.of("once"), server.published());

        server.process.kill();
        assertFails("deadline_exceeded", TmcException.Outcome.NONE, server.client().timeout(SHORT).producer()::connect);
        assertFails("deadline_exceeded", TmcException.Outcome.NONE, () -> producer.withTimeout(SHORT).commit("a"));
    }

    @Test
    void aFrozenServerFillsNoMemoryAndHoldsUpNoClose() {
        Producer impatient = server.client().timeout(Duration.ofSeconds(3)).producer().connect();
        Producer patient = impatient.withTimeout(Duration.ofHours(1));
        server.process.signal("STOP");
        Transaction large = Transaction.of(Message.of("paid", new byte[1 << 20]));
        List<CompletableFuture<String>> calls = Stream.generate(() -> patient.prepareAsync(large)).limit(60).toList();
        assertEquals(48, calls.stream().filter(call -> !call.isDone()).count());
        assertFails("overloaded", TmcException.Outcome.NONE, calls.get(59)::join);
        assertFalse(patient.commitAsync("a").isDone(), "a decision is still taken");
        impatient.close();
        assertFails("closed", TmcException.Outcome.UNKNOWN, calls.get(0)::join);
        assertFails("closed", TmcException.Outcome.NONE, () -> impatient.commit("a"));
    }

    @Test
    void aCloseWaitsForTheCallsUnderWay() {
        producer.decideInBackground(producer.prepare(paid("a")), Verdict.COMMIT);
        producer.close();
        assertEquals(List.of("a"), server.published());
    }

    @Test
    void theExecutorsVerdictIsPassedOn() {
        SendResult committed = producer.sendInTransaction(paid("yes"), id -> Verdict.COMMIT);
        assertEquals(new SendResult(committed.id(), Verdict.COMMIT, Optional.empty()), committed);
        server.assertDecided(producer.sendInTransaction(paid("no"), id -> Verdict.ROLLBACK).id(),
                "rollback by producer");
        assertEquals("prepared", server.get(producer.sendInTransaction(paid("?"), id -> null).id()).getState());
        TmcException failed = assertFails("executor_failed", TmcException.Outcome.UNKNOWN,
                () -> producer.sendInTransaction(paid("!"), id -> {
                    throw new SQLException("COMMIT broke");
                }));
        assertEquals("prepared", server.get(failed.transactionId().orElseThrow()).getState());
        assertEquals(List.of("yes"), server.published());
        assertThrows(IllegalArgumentException.class, () -> producer.begin(paid("a").id("mine")));
    }

    @Test
    void aPrepareThatGotNoAnswerRunsNoExecutorAndIsRolledBack() {
        server.process.signal("STOP");
        TmcException error = assertFails("deadline_exceeded", TmcException.Outcome.UNKNOWN,
                () -> producer.withTimeout(Duration.ofSeconds(3)).sendInTransaction(paid("a"), id -> {
                    throw new AssertionError("it ran");
                }));
        server.process.signal("CONT");
        server.assertDecided(error.transactionId().orElseThrow(), "rollback by producer");
    }
}
