import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** {@code rocketmq-client-java}, which speaks gRPC, with TLS unless told otherwise. */
final class GrpcPuppet extends Puppet {
    private final ClientServiceProvider provider = ClientServiceProvider.loadService();
    /** The last transaction of each producer. */
    private final Map<String, Transaction> transactions = new ConcurrentHashMap<>();

    public static void main(String[] arguments) throws Exception {
        new GrpcPuppet().run(arguments);
    }

    @Override
    void obey(Map<String, String> command) throws Exception {
        String name = command.get("name");
        switch (command.get("do")) {
            case "produce" -> running.put(name, provider.newProducerBuilder()
                .setClientConfiguration(configuration(command)).setTopics(command.get("topic"))
                .setTransactionChecker(message -> choose(check(name, message.getTopic(), bytes(message)),
                    TransactionResolution.COMMIT, TransactionResolution.ROLLBACK, TransactionResolution.UNKNOWN))
                .build());
            case "consume" -> running.put(name, subscribe(name, command));
            case "receive" -> receive(name, command);
            case "end" -> end(name, command.get("end"));
            case "recall" -> ((Producer) running.get(name)).recallMessage(command.get("topic"), "handle");
            default -> send(name, command);
        }
    }

    private ClientConfiguration configuration(Map<String, String> command) {
        var builder = ClientConfiguration.newBuilder().setEndpoints(address).enableSsl(!command.containsKey("plain"))
            .setRequestTimeout(Duration.ofMillis(PATIENCE_MILLIS)).setNamespace(command.getOrDefault("namespace2", ""));
        if (command.containsKey("secret")) {
            var credentials = new StaticSessionCredentialsProvider(command.get("access"), command.get("secret"));
            builder.setCredentialProvider(credentials);
        }
        return builder.build();
    }

    private void send(String name, Map<String, String> command) throws ClientException {
        var message = provider.newMessageBuilder().setTopic(command.get("topic")).setBody(body(command));
        properties(command).forEach(message::addProperty);
        command.forEach((field, value) -> {
            switch (field) {
                case "tag" -> message.setTag(value);
                case "keys" -> message.setKeys(value.split(" "));
                case "order" -> message.setMessageGroup(value);
                case "at" -> message.setDeliveryTimestamp(Long.parseLong(value));
                default -> { }
            }
        });
        var producer = (Producer) running.get(name);
        if (command.containsKey("end")) {
            transactions.put(name, producer.beginTransaction());
            producer.send(message.build(), transactions.get(name));
            end(name, command.get("end"));
        } else {
            producer.send(message.build());
        }
    }

    private void end(String name, String outcome) throws ClientException {
        if (outcome.equals("commit")) {
            transactions.get(name).commit();
        } else if (outcome.equals("rollback")) {
            transactions.get(name).rollback();
        }
    }

    private AutoCloseable subscribe(String name, Map<String, String> command) throws ClientException {
        var subscriptions = Map.of(command.get("topic"), command.containsKey("sql")
            ? new FilterExpression(command.get("sql"), FilterExpressionType.SQL92)
            : new FilterExpression(command.getOrDefault("tags", "*")));
        if (command.containsKey("simple")) {
            return provider.newSimpleConsumerBuilder().setClientConfiguration(configuration(command))
                .setConsumerGroup(command.get("group")).setSubscriptionExpressions(subscriptions)
                .setAwaitDuration(Duration.ofSeconds(1)).build();
        }
        return provider.newPushConsumerBuilder().setClientConfiguration(configuration(command))
            .setConsumerGroup(command.get("group")).setSubscriptionExpressions(subscriptions)
            .setMessageListener(it -> take(name, it) && work(command) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE)
            .build();
    }

    /** One poll of a simple consumer. What it fails on is to come back in a moment. */
    private void receive(String name, Map<String, String> command) throws ClientException {
        var consumer = (SimpleConsumer) running.get(name);
        for (MessageView message : consumer.receive(Integer.parseInt(command.get("max")), Duration.ofHours(1))) {
            if (take(name, message)) {
                consumer.ack(message);
            } else {
                consumer.changeInvisibleDuration(message, Duration.ofMillis(100));
            }
        }
    }

    private static boolean take(String name, MessageView message) {
        return consume(name, bytes(message), message.getDeliveryAttempt(), message.getProperties(),
            "topic", message.getTopic(), "p.TAGS", message.getTag().orElse(""),
            "p.KEYS", String.join(" ", message.getKeys()), "p.UNIQ_KEY", message.getMessageId().toString());
    }

    private static byte[] bytes(MessageView message) {
        var body = new byte[message.getBody().remaining()];
        message.getBody().get(body);
        return body;
    }
}
