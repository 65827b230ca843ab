import java.util.Map;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.apache.rocketmq.spring.support.RocketMQHeaders;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** {@code rocketmq-spring-boot-starter}. Its one context starts the producer and the consumer together. */
final class SpringPuppet extends Puppet {
    private static final SpringPuppet PUPPET = new SpringPuppet();
    private ConfigurableApplicationContext context;

    public static void main(String[] arguments) throws Exception {
        PUPPET.run(arguments);
    }

    @Override
    void obey(Map<String, String> command) {
        if (command.get("do").equals("produce")) {
            context = new SpringApplicationBuilder(Application.class, Transactions.class, Consumer.class).properties(
                "rocketmq.name-server=" + address, "topic=" + command.get("topic"),
                "rocketmq.producer.group=" + command.get("group"),
                "rocketmq.producer.send-message-timeout=" + PATIENCE_MILLIS,
                "rocketmq.producer.access-key=" + command.get("access"),
                "rocketmq.producer.secret-key=" + command.get("secret"),
                "rocketmq.consumer.access-key=" + command.get("access"),
                "rocketmq.consumer.secret-key=" + command.get("secret")).run();
        } else if (command.get("do").equals("send")) {
            var message = MessageBuilder.withPayload(body(command)).copyHeaders(properties(command))
                .setHeader(RocketMQHeaders.KEYS, command.get("keys")).build();
            context.getBean(RocketMQTemplate.class)
                .sendMessageInTransaction(command.get("topic") + ":" + command.get("tag"), message, command.get("end"));
        }
    }

    /** Starts only the starter's own configuration, which is quicker. */
    @ImportAutoConfiguration(org.apache.rocketmq.spring.autoconfigure.RocketMQAutoConfiguration.class)
    static class Application {
    }

    /** The producer's side. */
    @RocketMQTransactionListener
    @SuppressWarnings("rawtypes")
    public static class Transactions implements RocketMQLocalTransactionListener {
        @Override
        public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object outcome) {
            return choose((String) outcome, RocketMQLocalTransactionState.COMMIT,
                RocketMQLocalTransactionState.ROLLBACK, RocketMQLocalTransactionState.UNKNOWN);
        }

        @Override
        public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
            return executeLocalTransaction(message, PUPPET.check("producer", "", (byte[]) message.getPayload()));
        }
    }

    /** The consumer's side. */
    @RocketMQMessageListener(topic = "${topic}", consumerGroup = "readers")
    public static class Consumer implements RocketMQListener<MessageExt> {
        @Override
        public void onMessage(MessageExt message) {
            if (!consume("consumer", message.getBody(), message.getReconsumeTimes() + 1, message.getProperties())) {
                throw new IllegalStateException("it is meant to fail");
            }
        }
    }
}
