package checks;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import java.util.Scanner;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.dubbo.config.MethodConfig;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.rpc.RpcContext;
import org.apache.dubbo.rpc.RpcException;
import org.apache.dubbo.rpc.service.EchoService;
import org.apache.dubbo.rpc.service.GenericService;
import tmc.dubbo.KafkaMessage;
import tmc.dubbo.Message;
import tmc.dubbo.MessageService;
import tmc.dubbo.Operation;
import tmc.dubbo.Page;
import tmc.dubbo.Query;
import tmc.dubbo.RabbitMessage;
import tmc.dubbo.StoredMessage;
import tmc.dubbo.TmcException;
import tmc.dubbo.Transaction;

/** For each line {@code CHECK URL} it runs that check against the TMC there, and prints "ok" or what went wrong. */
public final class Consumer {
    private static final String KEY = "shop-key";
    private static final String STREAM = "orders";

    private final String url;
    private final MessageService tmc;

    private Consumer(String url) {
        this.url = url;
        this.tmc = Wiring.<MessageService>reference(url, KEY).get();
    }

    public static void main(String[] arguments) {
        Scanner input = new Scanner(System.in);
        Map<String, Consumer> consumers = new HashMap<>();
        while (input.hasNextLine()) {
            String[] words = input.nextLine().split(" ");
            try {
                Consumer.class.getDeclaredMethod(words[0]).invoke(consumers.computeIfAbsent(words[1], Consumer::new));
                System.out.println("ok");
            } catch (ReflectiveOperationException error) {
                error.printStackTrace();
                System.out.println(error.getCause() + " at " + Arrays.stream(error.getCause().getStackTrace())
                    .filter(frame -> frame.getClassName().startsWith("checks.")).toList());
            }
        }
        System.exit(0);
    }

    private static void expect(Object expected, Object found) {
        if (!Objects.deepEquals(expected, found)) {
            throw new AssertionError("expected " + expected + ", found " + found);
        }
    }

    private static <T extends Throwable> T thrown(Class<T> type, String words, Runnable call) {
        try {
            call.run();
        } catch (RuntimeException error) {
            if (type.isInstance(error) && error.getMessage().contains(words)) {
                return type.cast(error);
            }
            throw error;
        }
        throw new AssertionError("nothing was thrown, though " + words + " was expected");
    }

    private static void refused(String code, String words, Runnable call) {
        expect(code, thrown(TmcException.class, words, call).getCode());
    }

    private static Message paid() {
        Message message = new KafkaMessage("orders.paid", "键😀");
        message.setBusinessKey("订单😀" + UUID.randomUUID());
        return message;
    }

    private Transaction get(String id) {
        return tmc.get("shop", STREAM, id);
    }

    private Page withKeyOf(Message message) {
        Query query = new Query();
        query.setBusinessKey(message.getBusinessKey());
        return tmc.list(query);
    }

    private String topicOf(Message message) {
        return get(tmc.prepare(message)).getMessages().get(0).getTopic();
    }

    void traced() {
        RpcContext.getContext().setAttachment("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
        tmc.prepare(paid());
    }

    void toldOfTls() {
        thrown(RuntimeException.class, "speaks TLS", () -> tmc.prepare(paid()));
    }

    void decisions() {
        Message message = paid();
        byte[] payload = new byte[200_000];
        new Random(1).nextBytes(payload);
        message.setPayload(payload);
        message.setOriginHost("主机");
        String id = tmc.prepare(message);
        expect(List.of(message.getId(), id), List.of(id, tmc.prepare(message)));
        Transaction stored = get(id);
        StoredMessage first = stored.getMessages().get(0);
        expect(List.of("prepared", message.getBusinessKey(), "主机", "键😀"),
            List.of(stored.getState(), stored.getBusinessKey(), stored.getOriginHost(), first.getKey()));
        expect(payload, first.getPayload());
        tmc.commit("shop", STREAM, id);
        tmc.commit(null, null, id);
        expect(Map.of("order-paid/kafka", "pending"), get(id).getMessages().get(0).getRoutes());
        expect("committed", thrown(TmcException.class, "by its producer", () -> tmc.prepare(message)).getState());
        refused("already_committed", "outcome none", () -> tmc.rollback(null, null, id));
        message.setText("other");
        refused("id_in_use", "other messages", () -> tmc.prepare(message));
        Message overtaken = paid();
        tmc.rollback(null, null, overtaken.getId());
        refused("already_rolled_back", "rolled back", () -> tmc.prepare(overtaken));
        refused("unknown_transaction", "\"无😀\"", () -> tmc.commit(null, null, "无😀"));
        expect("回声", ((EchoService) tmc).$echo("回声"));
    }

    void routes() {
        expect("order-paid", topicOf(paid()));
        expect("order-shipped", topicOf(new RabbitMessage("warehouse", "any")));
        expect("audit", topicOf(new RabbitMessage("", "audit.queue")));
        expect("left", topicOf(new KafkaMessage("left", null)));
        refused("invalid_field", "\"left\", \"right\"", () -> topicOf(new KafkaMessage("shared", null)));
        refused("unknown_topic", "bank.ledger", () -> topicOf(new KafkaMessage("bank.ledger", null)));
        refused("unknown_topic", "warehouse", () -> topicOf(new KafkaMessage("warehouse", null)));
        refused("unknown_topic", "other.queue", () -> topicOf(new RabbitMessage("", "other.queue")));
        refused("cannot_carry", "255", () -> topicOf(new RabbitMessage("warehouse", "k".repeat(256))));
        refused("invalid_field", "neither", () -> topicOf(new KafkaMessage()));
        refused("invalid_field", "null", () -> tmc.prepare(null));
        refused("malformed", "surrogate", () -> topicOf(new KafkaMessage("orders.paid", "\ud83d")));
        Message one = paid();
        Message two = new RabbitMessage("warehouse", "any");
        refused("invalid_field", "businessKey", () -> tmc.prepareAll(Arrays.asList(one, two)));
        two.setBusinessKey(one.getBusinessKey());
        two.setHeaders(one.getHeaders());
        expect(2, get(tmc.prepareAll(Arrays.asList(one, two))).getMessages().size());
        one.setId(null);
        refused("invalid_field", "`id`", () -> tmc.prepare(one));
    }

    private static Runnable withKey(String key, Runnable call) {
        return () -> {
            RpcContext.getContext().setAttachment("token", key);
            try {
                call.run();
            } finally {
                RpcContext.getContext().removeAttachment("token");
            }
        };
    }

    void keys() {
        MessageService keyless = Wiring.<MessageService>reference(url, null).get();
        refused("unauthenticated", "`token`", () -> keyless.prepare(paid()));
        refused("unauthenticated", "not known", withKey("wrong", () -> keyless.prepare(paid())));
        String id = tmc.prepare(paid());
        refused("unknown_transaction", id, withKey("bank-key", () -> keyless.commit(null, null, id)));
        refused("forbidden", "shop", () -> tmc.commit("bank", null, id));
        withKey("operator-key", () -> keyless.commit("shop", STREAM, id)).run();
        expect("operator", get(id).getDecider());
    }

    void operators() {
        Message message = paid();
        Operation operation = new Operation(null, null, tmc.prepare(message));
        expect("prepared", tmc.check(operation));
        expect("rolled_back", tmc.forceRollback(operation));
        refused("already_rolled_back", "conflict", () -> tmc.commit(null, null, operation.getId()));
        expect(true, get(operation.getId()).isConflict());
        tmc.release(operation);
        operation.setId(get(operation.getId()).getReleasedAs());
        expect(List.of("dead", "committed", "dead", "discarded"),
            List.of(tmc.markDead(operation), tmc.resend(operation), tmc.markDead(operation), tmc.discard(operation)));
        expect(2, withKeyOf(message).getTransactions().size());
        expect("discarded", tmc.delete(operation).getState());
        operation.setId(tmc.prepare(paid()));
        expect("committed", tmc.forceCommit(operation));
        refused("already_committed", "conflict", () -> tmc.rollback(null, null, operation.getId()));
        tmc.dismiss(operation);
        expect(false, get(operation.getId()).isConflict());
        Operation all = new Operation();
        all.setRoute("audit/rabbit");
        expect(true, tmc.resendDead(all) > 0);
    }

    private MessageService deciding(java.util.function.Consumer<MethodConfig> how) {
        List<MethodConfig> methods = new ArrayList<>();
        for (String name : List.of("commit", "rollback")) {
            MethodConfig method = new MethodConfig();
            method.setName(name);
            how.accept(method);
            methods.add(method);
        }
        ReferenceConfig<MessageService> reference = Wiring.reference(url, KEY);
        reference.setMethods(methods);
        return reference.get();
    }

    private static void awaitLastCall() {
        CompletableFuture<Object> future = RpcContext.getContext().getCompletableFuture();
        future.join();
    }

    void async() {
        MessageService async = deciding(method -> method.setAsync(true));
        String id = async.prepare(paid());
        async.commit(null, null, id);
        awaitLastCall();
        // Dubbo throws from the call itself if the reply is there before it returns.
        thrown(RuntimeException.class, "already_committed", () -> {
            async.rollback(null, null, id);
            awaitLastCall();
        });
    }

    void oneWay() {
        MessageService oneWay = deciding(method -> method.setReturn(false));
        List<String> ids = List.of(oneWay.prepare(paid()), oneWay.prepare(paid()));
        oneWay.commit(null, null, ids.get(0));
        oneWay.rollback(null, null, ids.get(1));
        while (ids.stream().anyMatch(id -> get(id).getDecider() == null)) {
            LockSupport.parkNanos(10_000_000);
        }
        expect(List.of("committed", "rolled_back"), ids.stream().map(id -> get(id).getState()).toList());
    }

    void generic() {
        ReferenceConfig<GenericService> reference = Wiring.reference(url, KEY);
        reference.setGeneric("true");
        GenericService generic = reference.get();
        String id = UUID.randomUUID().toString();
        Map<String, Object> message = new HashMap<>(Map.of("id", id, "topic", "orders.paid", "payload", "文"));
        String[] types = {Message.class.getName()};
        expect(id, generic.$invoke("prepare", types, new Object[] {message}));
        Object found = generic.$invoke("get", null, new Object[] {null, null, id});
        expect("prepared", ((Map<?, ?>) found).get("state"));
        message.put("bussinessKey", "a");
        Object[] misspelt = {message};
        thrown(IllegalStateException.class, "bussinessKey", () -> generic.$invoke("prepare", types, misspelt));
    }

    /** For a URL whose replies never come. */
    void retries() {
        ReferenceConfig<MessageService> reference = Wiring.reference(url + ";" + url + "?second=true", KEY);
        reference.setCluster("failover");
        reference.setTimeout(300);
        Message message = paid();
        message.setBusinessKey(url);
        thrown(RpcException.class, "Tried 3 times", () -> reference.get().prepare(message));
    }

    /** For a TMC whose store is down. */
    void unavailable() {
        thrown(RpcException.class, ", outcome ", () -> tmc.prepare(paid()));
    }
}
