import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Enumeration;
import java.util.Map;
import java.util.TreeMap;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQBytesMessage;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQTextMessage;

/**
 * A stock JMS consumer that prints each message as a line of JSON, after one empty line once it has subscribed. It
 * names no JMS type, so that it runs on both {@code javax.jms} and {@code jakarta.jms}.
 */
final class JmsReader {
    private static final int AUTO_ACKNOWLEDGE = 1;
    private static final int PERSISTENT = 2;

    private JmsReader() {
    }

    /** Takes the broker's OpenWire port and a destination such as {@code queue://open.orders}. */
    public static void main(String[] arguments) throws Exception {
        var broker = "failover:(tcp://127.0.0.1:" + arguments[0] + ")?maxReconnectDelay=200";
        var connection = new ActiveMQConnectionFactory(broker).createConnection("tmc", "p@ss:w\\nord");
        var source = ActiveMQDestination.createDestination(arguments[1], ActiveMQDestination.QUEUE_TYPE);
        var consumer = connection.createSession(false, AUTO_ACKNOWLEDGE).createConsumer(source);
        connection.start();
        var json = new ObjectMapper();
        System.out.println();
        while (true) {
            System.out.writeBytes(json.writeValueAsBytes(describe((ActiveMQMessage) consumer.receive())));
            System.out.println();
        }
    }

    private static Map<String, Object> describe(ActiveMQMessage message) throws Exception {
        var headers = new TreeMap<String, String>();
        Enumeration<?> names = message.getPropertyNames();
        for (Object name : Collections.list(names)) {
            headers.put(name.toString(), message.getStringProperty(name.toString()));
        }
        var fields = new TreeMap<String, String>();
        fields.put("class", message instanceof ActiveMQTextMessage ? "TextMessage" : "BytesMessage");
        fields.put("persistent", String.valueOf(message.getJMSDeliveryMode() == PERSISTENT));
        fields.put("type", String.valueOf(message.getJMSType()));
        fields.put("correlation_id", String.valueOf(message.getJMSCorrelationID()));
        return Map.of("body", body(message), "headers", headers, "fields", fields);
    }

    private static byte[] body(ActiveMQMessage message) throws Exception {
        if (message instanceof ActiveMQTextMessage text) {
            return String.valueOf(text.getText()).getBytes(StandardCharsets.UTF_8);
        }
        var bytes = (ActiveMQBytesMessage) message;
        var body = new byte[(int) bytes.getBodyLength()];
        bytes.readBytes(body);
        return body;
    }
}
