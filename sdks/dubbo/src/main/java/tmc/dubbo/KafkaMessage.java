package tmc.dubbo;

/** A message for a Kafka topic that one of the stream's routes has as its target. */
public class KafkaMessage extends Message {
    private static final long serialVersionUID = 1L;

    private String topic;
    private String key;

    public KafkaMessage() {
    }

    public KafkaMessage(String topic, String key) {
        this.topic = topic;
        this.key = key;
    }

    /** The Kafka topic, or else the name of one of the stream's own topics. */
    public String getTopic() {
        return topic;
    }

    public void setTopic(String topic) {
        this.topic = topic;
    }

    /** Defaults to the order key. */
    public String getKey() {
        return key;
    }

    public void setKey(String key) {
        this.key = key;
    }
}
