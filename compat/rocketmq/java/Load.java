import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Locale;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.LongStream;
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

/** The stock producer and push consumer under load. Each argument is a round, as THREADS:SECONDS, and prints a row. */
final class Load implements TransactionListener {
    private static final String TOPIC = "load";
    private static final int RAMP_SECONDS = 2;

    private final ProcessHandle server = ProcessHandle.of(Long.getLong("server")).orElseThrow();
    private final TransactionMQProducer producer = new TransactionMQProducer("writers");
    private final Ledger ledger = new Ledger();
    private final LongAdder failures = new LongAdder();

    public static void main(String[] rounds) {
        int status = 0;
        try {
            var load = new Load();
            load.startProducer();
            load.startConsumer();
            for (String round : rounds) {
                load.run(Integer.parseInt(round.split(":")[0]), Integer.parseInt(round.split(":")[1]));
            }
        } catch (Exception error) {
            error.printStackTrace();
            status = 1;
        }
        System.exit(status);
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object nothing) {
        return LocalTransactionState.COMMIT_MESSAGE;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return LocalTransactionState.COMMIT_MESSAGE;
    }

    /** Returns once the server has started and has the topic. */
    private void startProducer() throws MQClientException, InterruptedException {
        producer.setSendMsgTimeout(10_000);
        producer.setTransactionListener(this);
        producer.start();
        do {
            failures.reset();
            transact();
            TimeUnit.SECONDS.sleep(1);
        } while (failures.sum() > 0 && server.isAlive());
    }

    private void startConsumer() throws MQClientException {
        var consumer = new DefaultMQPushConsumer("readers");
        consumer.subscribe(TOPIC, "*");
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        // So that the client takes little of the cores that it shares with the server.
        consumer.setConsumeMessageBatchMaxSize(consumer.getPullBatchSize());
        consumer.setConsumeThreadMin(2);
        consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
            batch.forEach(message -> ledger.tickOff(message.getBody()));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
    }

    private void transact() {
        try {
            var message = new Message(TOPIC, "paid", UUID.randomUUID().toString(), ledger.issue());
            producer.sendMessageInTransaction(message, null);
        } catch (MQClientException failed) {
            failures.increment();
            ledger.cancel();
        }
    }

    private void run(int threads, int seconds) throws InterruptedException, IOException {
        ExecutorService callers = Executors.newCachedThreadPool();
        for (int caller = 0; caller < threads; caller++) {
            callers.execute(() -> {
                while (!callers.isShutdown()) {
                    transact();
                }
            });
        }
        TimeUnit.SECONDS.sleep(RAMP_SECONDS);
        ledger.takeJourneys();
        Duration serverBefore = cpuOf(server);
        Duration clientBefore = cpuOf(ProcessHandle.current());
        TimeUnit.SECONDS.sleep(seconds);
        LongStream arrivals = ledger.takeJourneys();
        double serverMicros = cpuOf(server).minus(serverBefore).toNanos() / 1e3;
        double clientMicros = cpuOf(ProcessHandle.current()).minus(clientBefore).toNanos() / 1e3;
        long mebibytes = serverMebibytes();
        callers.shutdown();
        callers.awaitTermination(1, TimeUnit.MINUTES);
        long[] journeys = arrivals.sorted().toArray();
        int count = journeys.length;
        System.out.printf(Locale.ROOT, "%7d %7d %10.1f %10.1f %10d %10.2f %7d %10d %8d%n", threads, count / seconds,
            serverMicros / count, clientMicros / count, mebibytes, journeys[count / 2] / 1e6, ledger.missing(),
            ledger.duplicates(), failures.sum());
    }

    private static Duration cpuOf(ProcessHandle process) {
        return process.info().totalCpuDuration().orElseThrow();
    }

    /** Leaves out mapped files, which the system can take back. */
    private long serverMebibytes() throws IOException {
        var status = new Properties();
        try (var file = Files.newBufferedReader(Path.of("/proc/" + server.pid() + "/status"))) {
            status.load(file);
        }
        return Long.parseLong(status.getProperty("RssAnon").replace("kB", "").strip()) >> 10;
    }
}
