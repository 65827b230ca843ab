package tmc.benchmark;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.BitSet;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import tmc.client.Delivery;
import tmc.client.Message;
import tmc.client.Producer;
import tmc.client.QueueConsumer;
import tmc.client.TmcClient;
import tmc.client.Transaction;

/**
 * Callers that each wait for a prepare and then for its commit, and a consumer that counts and acks what arrives.
 * The arguments are the server's address, and the seconds to warm up and to measure. It fails on any loss or duplicate.
 */
public final class Benchmark {
    private static final int CALLERS = 2048;
    private static final int BODY_BYTES = 256;
    private static final int PREFETCH = 16_384;
    /** Callers wait while this many committed messages have not arrived, as in {@code tmc bench}. */
    private static final int BACKLOG = 20_000;
    private static final long PATIENCE_SECONDS = 40;

    private final String topic = "bench-" + UUID.randomUUID();
    private final Producer producer;
    private final AtomicInteger started = new AtomicInteger();
    private final AtomicInteger committed = new AtomicInteger();
    private final AtomicInteger running = new AtomicInteger(CALLERS);
    private final CompletableFuture<Void> callersEnded = new CompletableFuture<>();
    private final BitSet seen = new BitSet();
    private volatile int arrived;
    private volatile int duplicates;
    private volatile boolean isStopping;

    private Benchmark(Producer producer) {
        this.producer = producer;
    }

    public static void main(String[] arguments) throws Exception {
        TmcClient client = TmcClient.of(arguments[0]).timeout(Duration.ofSeconds(PATIENCE_SECONDS));
        try (Producer producer = client.producer().connect()) {
            new Benchmark(producer).run(client, Long.parseLong(arguments[1]), Long.parseLong(arguments[2]));
        }
    }

    private void run(TmcClient client, long warmUpSeconds, long seconds) throws Exception {
        try (QueueConsumer consumer = client.consumer(topic, "bench").prefetch(PREFETCH).connect()) {
            CompletableFuture<Void> reading = CompletableFuture.runAsync(() -> read(consumer));
            for (int caller = 0; caller < CALLERS; caller++) {
                call();
            }
            TimeUnit.SECONDS.sleep(warmUpSeconds);
            int before = arrived;
            long began = System.nanoTime();
            TimeUnit.SECONDS.sleep(seconds);
            long rate = Math.round((arrived - before) * 1e9 / (System.nanoTime() - began));
            isStopping = true;
            callersEnded.get(PATIENCE_SECONDS, TimeUnit.SECONDS);
            reading.get(PATIENCE_SECONDS, TimeUnit.SECONDS);
            if (arrived != started.get() || duplicates > 0) {
                throw new IllegalStateException(started + " sent, " + arrived + " arrived, " + duplicates + " twice");
            }
            System.out.println("{\"rate\": " + rate + ", \"arrived\": " + arrived + "}");
        }
    }

    private void call() {
        if (isStopping) {
            if (running.decrementAndGet() == 0) {
                callersEnded.complete(null);
            }
        } else if (committed.get() - arrived >= BACKLOG) {
            CompletableFuture.delayedExecutor(1, TimeUnit.MILLISECONDS, Runnable::run).execute(this::call);
        } else {
            producer.prepareAsync(next()).thenCompose(producer::commitAsync).whenComplete((nothing, error) -> {
                if (error != null) {
                    callersEnded.completeExceptionally(error);
                } else {
                    committed.incrementAndGet();
                    call();
                }
            });
        }
    }

    private Transaction next() {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        ByteBuffer body = ByteBuffer.allocate(BODY_BYTES);
        while (body.hasRemaining()) {
            body.putLong(random.nextLong());
        }
        body.putInt(0, started.getAndIncrement());
        String businessKey = new UUID(random.nextLong(), random.nextLong()).toString();
        return Transaction.of(Message.of(topic, body.array())).businessKey(businessKey);
    }

    private void read(QueueConsumer consumer) {
        while (!callersEnded.isDone() || arrived < committed.get()) {
            int fresh = 0;
            List<Delivery> deliveries = consumer.receive(4096, Duration.ofMillis(100));
            for (Delivery delivery : deliveries) {
                int number = ByteBuffer.wrap(delivery.body()).getInt();
                fresh += seen.get(number) ? 0 : 1;
                seen.set(number);
                consumer.ack(delivery);
            }
            arrived += fresh;
            duplicates += deliveries.size() - fresh;
        }
    }
}
