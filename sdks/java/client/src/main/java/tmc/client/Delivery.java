package tmc.client;

import java.util.Map;
import java.util.Optional;
import tmc.v1.QueueOuterClass.ReceivedMessage;

/** A received message. One that is never settled returns when its visibility time ends. */
public final class Delivery {
    private final ReceivedMessage message;
    /** By {@link System#nanoTime}. The lease began no earlier than this. */
    private final long leasedAt;

    Delivery(ReceivedMessage message, long leasedAt) {
        this.message = message;
        this.leasedAt = leasedAt;
    }

    /** A duplicate carries the same one. */
    public String id() {
        return message.getId();
    }

    public String transactionId() {
        return message.getTransactionId();
    }

    /** 1 for the first. */
    public int attempt() {
        return message.getAttempt();
    }

    public String topic() {
        return message.getTopic();
    }

    /** A copy. */
    public byte[] body() {
        return message.getBody().toByteArray();
    }

    /** The body, read as UTF-8. */
    public String text() {
        return message.getBody().toStringUtf8();
    }

    public Map<String, String> headers() {
        return message.getHeadersMap();
    }

    public Optional<String> key() {
        return optional(message.hasKey(), message.getKey());
    }

    public Optional<String> routingKey() {
        return optional(message.hasRoutingKey(), message.getRoutingKey());
    }

    public Optional<String> tag() {
        return optional(message.hasTag(), message.getTag());
    }

    public Optional<String> contentType() {
        return optional(message.hasContentType(), message.getContentType());
    }

    public Optional<String> businessKey() {
        return optional(message.hasBusinessKey(), message.getBusinessKey());
    }

    public Optional<String> orderKey() {
        return optional(message.hasOrderKey(), message.getOrderKey());
    }

    String receipt() {
        return message.getReceipt();
    }

    long leasedAt() {
        return leasedAt;
    }

    private static Optional<String> optional(boolean isPresent, String value) {
        return isPresent ? Optional.of(value) : Optional.empty();
    }
}
