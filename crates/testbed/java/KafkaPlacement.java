import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Sends one record for each key with the stock producer, and prints the partition that each went to. */
final class KafkaPlacement {
    private KafkaPlacement() {
    }

    /** Takes the broker's address, the topic, and the keys in hexadecimal. */
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "linger.ms", 0);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (String key : List.of(arguments).subList(2, arguments.length)) {
                var record = new ProducerRecord<>(arguments[1], HexFormat.of().parseHex(key), new byte[0]);
                System.out.println(producer.send(record).get().partition());
            }
        }
    }
}
