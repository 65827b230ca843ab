import java.util.List;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.filter.DestinationMapEntry;
import org.apache.activemq.security.AuthenticationUser;
import org.apache.activemq.security.AuthorizationEntry;
import org.apache.activemq.security.AuthorizationPlugin;
import org.apache.activemq.security.DefaultAuthorizationMap;
import org.apache.activemq.security.SimpleAuthenticationPlugin;

/**
 * A persistent broker in the working folder. Anyone may use the destinations named {@code open.*}, the user {@code tmc}
 * also {@code private.*}, and nobody any other.
 */
final class ActiveMqBroker {
    private ActiveMqBroker() {
    }

    /** Takes the ports for STOMP, STOMP over TLS, STOMP with small frames, and OpenWire. */
    public static void main(String[] ports) throws Exception {
        System.setProperty("javax.net.ssl.keyStore", "server.p12");
        System.setProperty("javax.net.ssl.keyStorePassword", "keystore");
        var broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setAdvisorySupport(false);
        broker.setPlugins(new BrokerPlugin[] {users(), rights()});
        broker.addConnector("stomp://127.0.0.1:" + ports[0]);
        broker.addConnector("stomp+ssl://127.0.0.1:" + ports[1]);
        broker.addConnector("stomp://127.0.0.1:" + ports[2] + "?wireFormat.maxFrameSize=300000");
        broker.addConnector("tcp://127.0.0.1:" + ports[3]);
        broker.start();
        System.out.println("The broker is ready.");
        broker.waitUntilStopped();
    }

    private static BrokerPlugin users() {
        var user = new AuthenticationUser("tmc", "p@ss:w\\nord", "anonymous,members");
        var users = new SimpleAuthenticationPlugin(List.of(user));
        users.setAnonymousAccessAllowed(true);
        return users;
    }

    @SuppressWarnings("rawtypes") // The broker's own signature has the raw type.
    private static BrokerPlugin rights() throws Exception {
        List<DestinationMapEntry> entries = List.of(
                allow("anonymous", new ActiveMQQueue("open.>")),
                allow("anonymous", new ActiveMQTopic("open.>")),
                allow("anonymous", new ActiveMQTopic("ActiveMQ.Advisory.>")),
                allow("members", new ActiveMQQueue("private.>")));
        return new AuthorizationPlugin(new DefaultAuthorizationMap(entries));
    }

    private static AuthorizationEntry allow(String group, ActiveMQDestination where) throws Exception {
        var entry = new AuthorizationEntry();
        entry.setDestination(where);
        entry.setRead(group);
        entry.setWrite(group);
        entry.setAdmin(group);
        return entry;
    }
}
