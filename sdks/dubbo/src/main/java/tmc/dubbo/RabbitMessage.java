package tmc.dubbo;

/** A message for a RabbitMQ exchange that one of the stream's routes has as its target. */
public class RabbitMessage extends Message {
    private static final long serialVersionUID = 1L;

    private String exchange;
    private String routingKey;

    public RabbitMessage() {
    }

    public RabbitMessage(String exchange, String routingKey) {
        this.exchange = exchange;
        this.routingKey = routingKey;
    }

    /** The exchange, or else the name of one of the stream's own topics. Empty is the default exchange. */
    public String getExchange() {
        return exchange;
    }

    public void setExchange(String exchange) {
        this.exchange = exchange;
    }

    /** Defaults to the order key. */
    public String getRoutingKey() {
        return routingKey;
    }

    public void setRoutingKey(String routingKey) {
        this.routingKey = routingKey;
    }
}
