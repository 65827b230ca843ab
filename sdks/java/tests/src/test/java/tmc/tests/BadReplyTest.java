package tmc.tests;

import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.function.Consumer;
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
        withServer(nonsense.fill, producer -> ProducerTest.assertFails("deadline_exceeded",
                TmcException.Outcome.UNKNOWN, () -> producer.withTimeout(Duration.ofMillis(400)).commit("a")));
    }

    @Test
    void aTryOfUnknownOutcomeTaintsTheRefusalAfterIt() throws IOException {
        Iterator<String> errors = List.of("overloaded none", "outcome_unknown unknown", "disk_full none").iterator();
        withServer(results -> {
            String[] error = errors.next().split(" ");
            return results.addResults(CallResult.newBuilder()
                    .setError(Model.Error.newBuilder().setCode(error[0]).setOutcome(error[1])));
        }, producer -> ProducerTest.assertFails("disk_full", TmcException.Outcome.UNKNOWN, () -> producer.commit("a")));
    }

    private static CallResult.Builder result(State state) {
        return CallResult.newBuilder().setState(state);
    }

    private static void withServer(UnaryOperator<Results.Builder> fill, Consumer<Producer> test) throws IOException {
        Server server = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
                .addService(new TransactionsGrpc.TransactionsImplBase() {
                    @Override
                    public StreamObserver<SessionRequest> session(StreamObserver<SessionReply> replies) {
                        return new Session(replies, fill);
                    }
                }).build().start();
        try (Producer producer = TmcClient.of("127.0.0.1:" + server.getPort()).producer().connect()) {
            test.accept(producer);
        } finally {
            server.shutdownNow();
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
