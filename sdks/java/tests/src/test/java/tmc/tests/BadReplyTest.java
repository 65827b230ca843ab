package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;

import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import tmc.client.Producer;
import tmc.client.TmcClient;
import tmc.client.TmcException;
import tmc.v1.Model;
import tmc.v1.TransactionsGrpc;
import tmc.v1.TransactionsOuterClass.CallResult;
import tmc.v1.TransactionsOuterClass.Results;
import tmc.v1.TransactionsOuterClass.SessionOpened;
import tmc.v1.TransactionsOuterClass.SessionReply;
import tmc.v1.TransactionsOuterClass.SessionRequest;
import tmc.v1.TransactionsOuterClass.State;

/** A server, or something in front of one, whose replies make no sense. */
class BadReplyTest {
    /** What it makes of each frame of calls. */
    enum Nonsense {
        NO_RESULTS(results -> results),
        EMPTY_RESULT(results -> results.addResults(CallResult.getDefaultInstance())),
        WRONG_STATE(results -> results.addResults(result(State.STATE_ROLLED_BACK))),
        WRONG_NUMBER(results -> results.setNumber(0).addResults(result(State.STATE_COMMITTED))),
        TOO_MANY(results -> results.addResults(result(State.STATE_COMMITTED))
                .addResults(result(State.STATE_COMMITTED))),
        EMPTY_ERROR(results -> results.addResults(result(State.STATE_COMMITTED).setError(Model.Error.newBuilder())));

        private final UnaryOperator<Results.Builder> fill;

        Nonsense(UnaryOperator<Results.Builder> fill) {
            this.fill = fill;
        }
    }

    @ParameterizedTest
    @EnumSource
    void isNeverASuccess(Nonsense nonsense) throws IOException {
        withServers(List.of(nonsense.fill), producer -> ProducerTest.assertFails("deadline_exceeded",
                TmcException.Outcome.UNKNOWN, () -> producer.withTimeout(Duration.ofSeconds(1)).commit("a")));
    }

    @Test
    void aTryOfUnknownOutcomeTaintsTheRefusalAfterIt() throws IOException {
        Iterator<String> errors = List.of("overloaded none", "outcome_unknown unknown", "disk_full none").iterator();
        withServers(List.of(results -> {
            String[] error = errors.next().split(" ");
            return results.addResults(CallResult.newBuilder()
                    .setError(Model.Error.newBuilder().setCode(error[0]).setOutcome(error[1])));
        }), producer -> ProducerTest.assertFails("disk_full", TmcException.Outcome.UNKNOWN,
                () -> producer.commit("a")));
    }

    @Test
    void aNodeThatCannotServeTheStreamIsLeftForAnother() throws IOException {
        List<String> asked = new CopyOnWriteArrayList<>();
        Function<String, UnaryOperator<Results.Builder>> node = name -> results -> {
            asked.add(name);
            return results.addResults(!name.equals(asked.get(0)) ? result(State.STATE_COMMITTED)
                    : CallResult.newBuilder().setError(Model.Error.newBuilder().setCode("unavailable")));
        };
        withServers(List.of(node.apply("a"), node.apply("b")), producer -> producer.commit("a"));
        assertEquals(List.of("a", "b"), asked.stream().sorted().toList());
    }

    private static CallResult.Builder result(State state) {
        return CallResult.newBuilder().setState(state);
    }

    private static void withServers(List<UnaryOperator<Results.Builder>> fills, Consumer<Producer> test)
            throws IOException {
        List<Server> servers = new ArrayList<>();
        for (UnaryOperator<Results.Builder> fill : fills) {
            servers.add(NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
                    .addService(new TransactionsGrpc.TransactionsImplBase() {
                        @Override
                        public StreamObserver<SessionRequest> session(StreamObserver<SessionReply> replies) {
                            return new Session(replies, fill);
                        }
                    }).build().start());
        }
        TmcClient client = TmcClient.of(servers.stream().map(server -> "127.0.0.1:" + server.getPort()).toList());
        try (Producer producer = client.producer().connect()) {
            test.accept(producer);
        } finally {
            servers.forEach(Server::shutdownNow);
        }
    }

    /** Opens properly, and answers calls as it is told to. */
    private record Session(StreamObserver<SessionReply> replies, UnaryOperator<Results.Builder> fill)
            implements StreamObserver<SessionRequest> {
        @Override
        public void onNext(SessionRequest request) {
            SessionReply.Builder reply = SessionReply.newBuilder();
            if (request.hasOpen()) {
                reply.setOpened(SessionOpened.newBuilder().setMaxFrameBytes(1000).setMaxFrameCalls(10));
            } else {
                reply.setResults(fill.apply(Results.newBuilder().setNumber(request.getCalls().getNumber())));
            }
            replies.onNext(reply.build());
        }

        @Override
        public void onError(Throwable error) {
            // The client has hung up.
        }

        @Override
        public void onCompleted() {
            replies.onCompleted();
        }
    }
}
