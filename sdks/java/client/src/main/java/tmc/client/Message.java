package tmc.client;

import com.google.protobuf.ByteString;
import java.time.Duration;
import java.time.Instant;
import tmc.v1.Model;

/** A message to send. It is immutable: each method gives a changed copy. */
public final class Message {
    private final Model.Message proto;

    private Message(Model.Message.Builder builder) {
        proto = builder.build();
    }

    public static Message of(String topic, byte[] body) {
        return new Message(Model.Message.newBuilder().setTopic(topic).setBody(ByteString.copyFrom(body)));
    }

    /** The body is sent as UTF-8. */
    public static Message of(String topic, String body) {
        return new Message(Model.Message.newBuilder().setTopic(topic).setBody(ByteString.copyFromUtf8(body)));
    }

    /** Defaults to the transaction's order key. */
    public Message key(String key) {
        return new Message(proto.toBuilder().setKey(key));
    }

    /** Defaults to the key. */
    public Message routingKey(String routingKey) {
        return new Message(proto.toBuilder().setRoutingKey(routingKey));
    }

    public Message tag(String tag) {
        return new Message(proto.toBuilder().setTag(tag));
    }

    public Message contentType(String contentType) {
        return new Message(proto.toBuilder().setContentType(contentType));
    }

    /** Names that start with {@code tmc-} are reserved. */
    public Message header(String name, String value) {
        return new Message(proto.toBuilder().putHeaders(name, value));
    }

    /** Runs from the commit. It cannot go with an order key. */
    public Message delay(Duration delay) {
        return new Message(proto.toBuilder().setDelay(Wire.text(delay)));
    }

    /** It cannot go with an order key. */
    public Message deliverAt(Instant time) {
        return new Message(proto.toBuilder().setDeliverAt(time.toString()));
    }

    Model.Message proto() {
        return proto;
    }
}
