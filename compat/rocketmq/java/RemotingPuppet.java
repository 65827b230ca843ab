import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.hook.SendMessageContext;
import org.apache.rocketmq.client.hook.SendMessageHook;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.RPCHook;

/** {@code rocketmq-client} 4.9 and 5.x. What 5.x deprecates is still what applications use. */
@SuppressWarnings("deprecation")
final class RemotingPuppet extends Puppet {
    private final Map<String, TransactionMQProducer> producers = new ConcurrentHashMap<>();
    private final Map<String, SendMessageContext> lastSent = new ConcurrentHashMap<>();

    public static void main(String[] arguments) throws Exception {
        new RemotingPuppet().run(arguments);
    }

    @Override
    void obey(Map<String, String> command) throws Exception {
        String name = command.get("name");
        switch (command.get("do")) {
            case "produce" -> produce(name, command);
            case "consume" -> subscribe(name, command);
            case "create" -> create(command.get("topic"));
            case "end" -> producers.get(name).getDefaultMQProducerImpl().endTransaction(
                lastSent.get(name).getMessage(), lastSent.get(name).getSendResult(), state(command.get("end")), null);
            default -> send(name, command);
        }
    }

    private static LocalTransactionState state(String outcome) {
        return choose(outcome, LocalTransactionState.COMMIT_MESSAGE, LocalTransactionState.ROLLBACK_MESSAGE,
            LocalTransactionState.UNKNOW);
    }

    private static RPCHook hook(Map<String, String> command) {
        String secret = command.get("secret");
        return secret == null ? null : new AclClientRPCHook(new SessionCredentials(command.get("access"), secret));
    }

    private void configure(ClientConfig client, Map<String, String> command) throws ReflectiveOperationException {
        client.setNamesrvAddr(address);
        client.setInstanceName(command.get("name"));
        client.setNamespace(command.get("namespace"));
        if (command.containsKey("namespace2")) {
            ClientConfig.class.getMethod("setNamespaceV2", String.class).invoke(client, command.get("namespace2"));
        }
    }

    private void produce(String name, Map<String, String> command) throws Exception {
        TransactionMQProducer producer;
        synchronized (this) {
            System.setProperty("rocketmq.message.compressType", command.getOrDefault("compression", "ZLIB"));
            producer = new TransactionMQProducer(command.get("group"), hook(command));
        }
        configure(producer, command);
        producer.setSendMsgTimeout(PATIENCE_MILLIS);
        producer.setTransactionListener(new TransactionListener() {
            @Override
            public LocalTransactionState executeLocalTransaction(Message message, Object outcome) {
                return state((String) outcome);
            }

            @Override
            public LocalTransactionState checkLocalTransaction(MessageExt message) {
                return state(check(name, message.getTopic(), message.getBody()));
            }
        });
        producer.getDefaultMQProducerImpl().registerSendMessageHook(new Recorder(name));
        producer.start();
        producers.put(name, producer);
        running.put(name, producer::shutdown);
    }

    private void send(String name, Map<String, String> command) throws Exception {
        TransactionMQProducer producer = producers.get(name);
        String topic = command.get("topic");
        String how = command.getOrDefault("how", "");
        Message message = how.equals("again") ? lastSent.get(name).getMessage() : new Message(topic,
            command.get("tag"), command.get("keys"), Integer.parseInt(command.getOrDefault("flag", "0")), null, true);
        message.setBody(body(command));
        properties(command).forEach((property, value) -> MessageAccessor.putProperty(message, property, value));
        if (command.containsKey("end")) {
            producer.sendMessageInTransaction(message, command.get("end"));
        } else if (how.equals("one-way")) {
            producer.sendOneway(message);
        } else if (how.equals("batch")) {
            List<Message> batch = new ArrayList<>();
            for (String label : command.get("body").split(",")) {
                batch.add(new Message(topic, null, label, label.getBytes(StandardCharsets.UTF_8)));
            }
            producer.send(batch);
        } else {
            producer.send(message, (queues, sent, nothing) -> queues.get(queues.size() - 1), null);
        }
    }

    private void subscribe(String name, Map<String, String> command) throws Exception {
        var usualSharing = new AllocateMessageQueueAveragely();
        var consumer = new DefaultMQPushConsumer(command.get("group"), hook(command), usualSharing);
        configure(consumer, command);
        consumer.setMaxReconsumeTimes(Integer.parseInt(command.getOrDefault("retries", "-1")));
        consumer.setSuspendCurrentQueueTimeMillis(50);
        consumer.setAwaitTerminationMillisWhenShutdown(PATIENCE_MILLIS);
        if (command.containsKey("from")) {
            consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        }
        if (command.containsKey("sql")) {
            consumer.subscribe(command.get("topic"), MessageSelector.bySql(command.get("sql")));
        } else {
            consumer.subscribe(command.get("topic"), command.getOrDefault("tags", "*"));
        }
        if (command.containsKey("orderly")) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> take(command, messages)
                ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> take(command, batch)
                ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        }
        consumer.start();
        running.put(name, consumer::shutdown);
    }

    private static boolean take(Map<String, String> command, List<MessageExt> messages) {
        MessageExt message = messages.get(0);
        byte[] body = message.getBody() == null ? new byte[0] : message.getBody();
        boolean succeeds = consume(command.get("name"), body, message.getReconsumeTimes() + 1, message.getProperties(),
            "topic", message.getTopic(), "queue", "" + message.getQueueId(), "flag", "" + message.getFlag());
        return work(command) && succeeds;
    }

    /** Makes a topic on a real broker, which may still be starting. Only this call changed its form in 5.x. */
    private void create(String topic) throws Exception {
        var admin = new DefaultMQProducer("admin");
        configure(admin, Map.of("name", "admin-" + topic));
        admin.start();
        var create = DefaultMQProducer.class.getMethod("createTopic", String.class, String.class, int.class, Map.class);
        for (int tries = 600; !exists(admin, topic) && tries > 0; tries--) {
            if (exists(admin, "TBW102")) {
                create.invoke(admin, "TBW102", topic, 4, null);
            }
            Thread.sleep(200);
        }
        admin.fetchPublishMessageQueues(topic);
        admin.shutdown();
    }

    private static boolean exists(DefaultMQProducer admin, String topic) {
        try {
            return !admin.fetchPublishMessageQueues(topic).isEmpty();
        } catch (MQClientException missing) {
            return false;
        }
    }

    /** Keeps a send's whole result, so that its transaction can be ended again. */
    private final class Recorder implements SendMessageHook {
        private final String name;

        Recorder(String name) {
            this.name = name;
        }

        @Override
        public String hookName() {
            return name;
        }

        @Override
        public void sendMessageBefore(SendMessageContext context) {
            lastSent.put(name, context);
        }

        @Override
        public void sendMessageAfter(SendMessageContext context) {
            lastSent.put(name, context);
        }
    }
}
