package tmc.dubbo;

import java.io.Serializable;
import java.util.Map;

/** A message of a transaction, and how far it has got. */
public class StoredMessage implements Serializable {
    private static final long serialVersionUID = 1L;

    private String id;
    private String topic;
    private String key;
    private String routingKey;
    private byte[] payload;
    private Map<String, String> routes;

    /** The destination gets it as the header {@code tmc-id}. */
    public String getId() {
        return id;
    }

    /** One of the stream's own topics. */
    public String getTopic() {
        return topic;
    }

    public String getKey() {
        return key;
    }

    public String getRoutingKey() {
        return routingKey;
    }

    /** Null in a listing. */
    public byte[] getPayload() {
        return payload;
    }

    /** The message's state on each route. Empty before the commit. */
    public Map<String, String> getRoutes() {
        return routes;
    }
}
