package tmc.testbed;

import java.net.Socket;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;

/** A real broker. It starts when it is first needed, and all tests share it. */
public final class Kafka {
    private static final int PORT = Child.freePort();
    public static final String ADDRESS = "127.0.0.1:" + PORT;
    /** For TMC's configuration. */
    public static final String DESTINATION = "[destinations.broker]\nkind = 'kafka'\nbrokers = ['" + ADDRESS + "']\n";
    private static final Child BROKER = Child.service("kafka", PORT, Child.freePort(), Child.freePort());

    private Kafka() {
    }

    public static void createTopic(String name, int partitions) throws Exception {
        BROKER.await("Kafka listens", () -> {
            new Socket("127.0.0.1", PORT).close();
            return true;
        });
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", ADDRESS))) {
            admin.createTopics(List.of(new NewTopic(name, partitions, (short) 1))).all().get();
        }
    }

    /** The records of a topic that a group has yet to commit. */
    public static long lag(String topic, int partitions, String group) throws Exception {
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", ADDRESS))) {
            long done = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get().values().stream()
                    .mapToLong(position -> position.offset()).sum();
            Map<TopicPartition, OffsetSpec> ends = IntStream.range(0, partitions).boxed()
                    .collect(Collectors.toMap(number -> new TopicPartition(topic, number), any -> OffsetSpec.latest()));
            return admin.listOffsets(ends).all().get().values().stream().mapToLong(end -> end.offset()).sum() - done;
        }
    }
}
