import com.aliyun.openservices.ons.api.Action;
import com.aliyun.openservices.ons.api.Message;
import com.aliyun.openservices.ons.api.ONSFactory;
import com.aliyun.openservices.ons.api.PropertyKeyConst;
import com.aliyun.openservices.ons.api.transaction.TransactionProducer;
import com.aliyun.openservices.ons.api.transaction.TransactionStatus;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;

/** Aliyun's {@code ons-client}. */
final class OnsPuppet extends Puppet {
    private TransactionProducer producer;

    public static void main(String[] arguments) throws Exception {
        new OnsPuppet().run(arguments);
    }

    @Override
    void obey(Map<String, String> command) {
        String name = command.get("name");
        if (command.get("do").equals("produce")) {
            producer = ONSFactory.createTransactionProducer(settings(command),
                message -> status(check(name, message.getTopic(), message.getBody())));
            producer.start();
        } else if (command.get("do").equals("consume")) {
            var consumer = ONSFactory.createConsumer(settings(command));
            consumer.subscribe(command.get("topic"), "*", (message, context) -> take(name, message));
            consumer.start();
        } else {
            var message = new Message(command.get("topic"), command.get("tag"), command.get("keys"), body(command));
            properties(command).forEach(message::putUserProperties);
            try {
                producer.send(message, (sent, nothing) -> status(command.get("end")), null);
            } catch (RuntimeException thrown) {
                // This client throws after a rollback of its own.
                if (!String.valueOf(thrown.getMessage()).endsWith("so transaction rollback")) {
                    throw thrown;
                }
            }
        }
    }

    private static Action take(String name, Message message) {
        var properties = new HashMap<>(Map.of("TAGS", message.getTag(), "KEYS", message.getKey()));
        message.getUserProperties().forEach((property, value) -> properties.put((String) property, (String) value));
        return consume(name, message.getBody(), message.getReconsumeTimes() + 1, properties)
            ? Action.CommitMessage : Action.ReconsumeLater;
    }

    private static TransactionStatus status(String outcome) {
        return choose(outcome, TransactionStatus.CommitTransaction, TransactionStatus.RollbackTransaction,
            TransactionStatus.Unknow);
    }

    private Properties settings(Map<String, String> command) {
        var settings = new Properties();
        settings.putAll(Map.of(PropertyKeyConst.NAMESRV_ADDR, address, PropertyKeyConst.GROUP_ID, command.get("group"),
            PropertyKeyConst.AccessKey, command.get("access"), PropertyKeyConst.SecretKey, command.get("secret"),
            PropertyKeyConst.SendMsgTimeoutMillis, "" + PATIENCE_MILLIS));
        return settings;
    }
}
