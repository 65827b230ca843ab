package tmc.client;

import java.time.Duration;
import tmc.v1.QueueOuterClass.OpenConsume;

/** Made by {@link TmcClient#consumer}. */
public final class ConsumerBuilder {
    private static final int LARGEST_PREFETCH = 65_536;
    /** With less, a message could use up half of it on its way here. */
    private static final Duration SHORTEST_VISIBILITY = Duration.ofMillis(200);

    private final TmcClient client;
    private final OpenConsume.Builder open;
    private int prefetch = 100;
    private Duration visibility = Duration.ofSeconds(30);

    ConsumerBuilder(TmcClient client, String topic, String group) {
        this.client = client;
        open = OpenConsume.newBuilder().setTopic(topic).setGroup(group);
    }

    /** How many messages may wait in this consumer, from 1 to 65,536. 100 by default. */
    public ConsumerBuilder prefetch(int messages) {
        if (messages < 1 || messages > LARGEST_PREFETCH) {
            throw new IllegalArgumentException("prefetch must be from 1 to " + LARGEST_PREFETCH);
        }
        prefetch = messages;
        return this;
    }

    /**
     * A message that is not settled within this time spends an attempt and returns. 30 seconds by default. A receive
     * hands out a message only with at least half of it left.
     */
    public ConsumerBuilder visibility(Duration time) {
        if (time.compareTo(SHORTEST_VISIBILITY) < 0) {
            throw new IllegalArgumentException("visibility must be at least " + Wire.text(SHORTEST_VISIBILITY));
        }
        visibility = TmcClient.capped(time);
        return this;
    }

    /** Such as {@code paid || refunded}. It becomes a new group's filter, and must equal an existing group's. */
    public ConsumerBuilder tags(String tags) {
        open.setTags(tags);
        return this;
    }

    /** An expression over headers, such as {@code region = 'eu'}. It belongs to the group, as the tags do. */
    public ConsumerBuilder filter(String filter) {
        open.setFilter(filter);
        return this;
    }

    /** Keeps trying until the client's timeout. A refusal, such as a wrong key, ends it at once. */
    public QueueConsumer connect() {
        Feed feed = new Feed(client, open.setVisibility(Wire.text(visibility)).build(), prefetch, visibility);
        feed.link.start();
        return new QueueConsumer(feed);
    }
}
