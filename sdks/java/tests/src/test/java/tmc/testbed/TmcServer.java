package tmc.testbed;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static tmc.testbed.Waiting.eventually;

import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.function.Function;
import tmc.client.TmcClient;
import tmc.v1.Model;
import tmc.v1.OperationsGrpc;
import tmc.v1.OperationsOuterClass.ActionRequest;
import tmc.v1.QueueGrpc;
import tmc.v1.QueueOuterClass;
import tmc.v1.TransactionsGrpc;
import tmc.v1.TransactionsOuterClass.GetRequest;
import tmc.v1.TransactionsOuterClass.ListRequest;

/** The real binary, and a view of it that does not go through the SDK. */
public final class TmcServer implements AutoCloseable {
    public static final String BINARY =
            System.getenv().getOrDefault("TMC", Child.ROOT.resolve("target/debug/tmc").toString());
    /** No check-back comes unless a test asks for one. */
    public static final String QUEUE_ONLY = """
            [apps.default.streams.orders]
            check = { after = "5m" }
            retry = { backoff = "20ms" }
            routes = [{ topic = "paid", destination = "queue" }]
            """;

    public final String address = "127.0.0.1:" + Child.freePort();
    public final Child process = new Child();

    public TmcServer() {
        this(QUEUE_ONLY);
    }

    public TmcServer(String configuration) {
        Path file = Waiting.unchecked(() -> Files.writeString(process.folder.resolve("tmc.toml"), configuration));
        process.start(List.of(BINARY, "serve", "--config", file.toString(), "--listen", address,
                "--data", process.folder.resolve("data").toString()));
        process.awaitOutput("TMC is ready");
    }

    public TmcClient client() {
        return TmcClient.of(address).timeout(Duration.ofSeconds(30));
    }

    public Model.Transaction get(String id) {
        return call(channel ->
                TransactionsGrpc.newBlockingStub(channel).get(GetRequest.newBuilder().setId(id).build()));
    }

    /** The newest first. Null is any state. */
    public List<Model.Transaction> list(String state) {
        ListRequest.Builder request =
                state == null ? ListRequest.newBuilder() : ListRequest.newBuilder().setState(state);
        return call(channel -> TransactionsGrpc.newBlockingStub(channel).list(request.build())).getTransactionsList();
    }

    public String newestId() {
        return list(null).get(0).getId();
    }

    /** Makes a check-back happen, and returns when it has ended. */
    public void check(String id) {
        long before = checksEnded(id);
        ActionRequest request = ActionRequest.newBuilder().setId(id).setBy("test").build();
        call(channel -> OperationsGrpc.newBlockingStub(channel).check(request));
        eventually("the check-back ends", () -> checksEnded(id) > before || get(id).hasDecision());
    }

    /** For when the database needs a moment, as it does to see that a connection is gone. */
    public void checkUntilDecided(String id, String expected) {
        eventually("a check-back decides", () -> {
            if (!get(id).hasDecision()) {
                check(id);
            }
            return get(id).hasDecision();
        });
        assertDecided(id, expected);
    }

    /** Waits for a decision, which must be such as "commit by producer" or "rollback by check_back". */
    public void assertDecided(String id, String expected) {
        eventually(id + " is decided", () -> get(id).hasDecision());
        Model.Transaction transaction = get(id);
        Model.Decision decision = transaction.getDecision();
        assertEquals(expected, decision.getOutcome() + " by " + decision.getDecider(), transaction::toString);
        assertFalse(transaction.getConflict(), transaction::toString);
    }

    /** The bodies that the topic "paid" has for a new group. */
    public List<String> published() {
        var request = QueueOuterClass.ReceiveRequest.newBuilder().setTopic("paid").setMax(1000)
                .setGroup("test-" + UUID.randomUUID()).build();
        return call(channel -> QueueGrpc.newBlockingStub(channel).receive(request)).getMessagesList().stream()
                .map(message -> message.getBody().toStringUtf8()).toList();
    }

    @Override
    public void close() {
        process.close();
    }

    private long checksEnded(String id) {
        return get(id).getTimelineList().stream().filter(event -> event.getEvent().equals("checked"))
                .mapToLong(event -> Math.max(1, event.getTimes())).sum();
    }

    /** On a new connection, since the server may have restarted. */
    private <T> T call(Function<ManagedChannel, T> work) {
        ManagedChannel channel = NettyChannelBuilder.forTarget(address).usePlaintext().directExecutor().build();
        try {
            return work.apply(channel);
        } finally {
            channel.shutdownNow();
        }
    }
}
