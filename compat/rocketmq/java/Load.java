import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.UUID;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** The stock producer and push consumer under load. A transaction counts when the consumer first sees it. */
final class Load implements TransactionListener {
    private static final String TOPIC = "load";
    private static final int BODY_BYTES = 256;
    private static final int TRANSACTIONS = 50_000_000;
    /** Commits are one-way, so nothing else keeps the producer from outrunning the server. */
    private static final int BACKLOG = 20_000;

    private final TransactionMQProducer producer = new TransactionMQProducer("writers");
    private final AtomicIntegerArray arrivals = new AtomicIntegerArray(TRANSACTIONS);
    private final AtomicInteger begun = new AtomicInteger();
    private final AtomicInteger sent = new AtomicInteger();
    private final AtomicInteger seen = new AtomicInteger();
    private final AtomicInteger duplicates = new AtomicInteger();
    private final AtomicInteger errors = new AtomicInteger();
    private volatile boolean running;

    /** Takes the address, the server's process id, the seconds to warm up and to measure, and numbers of threads. */
    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        var load = new Load();
        load.connect(arguments[0]);
        for (int at = 4; at < arguments.length; at++) {
            int warmUp = at == 4 ? Integer.parseInt(arguments[2]) : 2;
            load.measure(arguments[1], Integer.parseInt(arguments[at]), warmUp, Integer.parseInt(arguments[3]));
        }
        Runtime.getRuntime().halt(0);
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object nothing) {
        return LocalTransactionState.COMMIT_MESSAGE;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return LocalTransactionState.COMMIT_MESSAGE;
    }

    private void connect(String address) throws Exception {
        producer.setNamesrvAddr(address);
        producer.setSendMsgTimeout(10_000);
        producer.setTransactionListener(this);
        producer.start();
        for (int tries = 240; tries > 0 && !send(); tries--) {
            Thread.sleep(250);
        }
        errors.set(0);
        Thread.sleep(1000);
        var consumer = new DefaultMQPushConsumer("readers");
        consumer.setNamesrvAddr(address);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeMessageBatchMaxSize(32);
        consumer.setConsumeThreadMin(2);
        consumer.setConsumeThreadMax(2);
        consumer.subscribe(TOPIC, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            for (MessageExt message : messages) {
                int before = arrivals.getAndIncrement(ByteBuffer.wrap(message.getBody()).getInt());
                (before == 0 ? seen : duplicates).incrementAndGet();
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
    }

    private boolean send() {
        var body = new byte[BODY_BYTES];
        ThreadLocalRandom.current().nextBytes(body);
        ByteBuffer.wrap(body).putInt(begun.getAndIncrement());
        try {
            producer.sendMessageInTransaction(new Message(TOPIC, "paid", UUID.randomUUID().toString(), body), null);
            sent.incrementAndGet();
            return true;
        } catch (MQClientException failed) {
            errors.incrementAndGet();
            return false;
        }
    }

    private void keepSending() {
        while (running && begun.get() < TRANSACTIONS - BACKLOG) {
            if (sent.get() - seen.get() > BACKLOG) {
                LockSupport.parkNanos(5_000_000);
            } else {
                send();
            }
        }
    }

    private void measure(String server, int threads, int warmUp, int seconds) throws Exception {
        running = true;
        var senders = Executors.newFixedThreadPool(threads);
        for (int thread = 0; thread < threads; thread++) {
            senders.execute(this::keepSending);
        }
        TimeUnit.SECONDS.sleep(warmUp);
        double[] before = {seen.get(), cpuMicros(server), cpuMicros("self")};
        TimeUnit.SECONDS.sleep(seconds);
        double count = seen.get() - before[0];
        String figures = String.format(Locale.ROOT, "%7d %7.0f %10.1f %10.1f %10d", threads, count / seconds,
            (cpuMicros(server) - before[1]) / count, (cpuMicros("self") - before[2]) / count, memoryMib(server));
        running = false;
        senders.shutdown();
        senders.awaitTermination(1, TimeUnit.MINUTES);
        for (int tries = 100; tries > 0 && seen.get() < sent.get(); tries--) {
            Thread.sleep(100);
        }
        System.out.printf("%s %7d %10d %6d%n", figures, sent.get() - seen.get(), duplicates.get(), errors.get());
    }

    private static double cpuMicros(String process) throws IOException {
        String[] fields = Files.readString(Path.of("/proc", process, "stat")).split("\\) ")[1].split(" ");
        return (Long.parseLong(fields[11]) + Long.parseLong(fields[12])) * 1e4;
    }

    /** Leaves out mapped files, which the system can take back. */
    private static long memoryMib(String process) throws IOException {
        String rest = Files.readString(Path.of("/proc", process, "status")).split("RssAnon:")[1];
        return Long.parseLong(rest.strip().split(" ")[0]) >> 10;
    }
}
