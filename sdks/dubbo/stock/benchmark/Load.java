package benchmark;

import checks.Wiring;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.LongAdder;
import tmc.dubbo.KafkaMessage;
import tmc.dubbo.MessageService;

/**
 * {@code THREADS,… NAME=URL…}: one consumer that takes turns among providers. A transaction counts when its commit is
 * answered, and any failed call ends the run.
 */
public final class Load {
    private static final int WARM_UP_SECONDS = Integer.getInteger("warmUp", 20);
    private static final int ROUND_SECONDS = Integer.getInteger("round", 4);
    private static final int ROUNDS = 3;
    private static final byte[] PAYLOAD = new byte[256];
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();

    private final MessageService service;
    private final LongAdder committed = new LongAdder();

    private Load(String url) {
        service = Wiring.<MessageService>reference(url, "bench-key").get();
    }

    public static void main(String[] arguments) throws InterruptedException, ExecutionException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Map<String, Load> loads = new LinkedHashMap<>();
        for (String argument : List.of(arguments).subList(1, arguments.length)) {
            String[] parts = argument.split("=", 2);
            loads.put(parts[0], new Load(parts[1]));
            loads.get(parts[0]).rate(64, WARM_UP_SECONDS);
        }
        for (String threads : arguments[0].split(",")) {
            Map<String, List<Long>> rates = new LinkedHashMap<>();
            for (int round = 0; round < ROUNDS; round++) {
                for (Map.Entry<String, Load> load : loads.entrySet()) {
                    long rate = load.getValue().rate(Integer.parseInt(threads), ROUND_SECONDS);
                    rates.computeIfAbsent(load.getKey(), name -> new ArrayList<>()).add(rate);
                }
            }
            rates.values().forEach(Collections::sort);
            System.out.println(threads + " threads, transactions a second in each round: " + rates);
            double tmc = rates.get("tmc").get(ROUNDS / 2);
            System.out.printf("  by medians, TMC has %.2f times the rate of mysql, and %.2f times that of empty%n",
                tmc / rates.get("mysql").get(ROUNDS / 2), tmc / rates.get("empty").get(ROUNDS / 2));
        }
        loads.forEach((name, load) -> System.out.println("committed at " + name + ": " + load.committed));
        Runtime.getRuntime().halt(0);
    }

    private long rate(int threads, int seconds) throws InterruptedException, ExecutionException {
        long before = committed.sum();
        long start = System.nanoTime();
        Callable<Void> caller = () -> {
            while (System.nanoTime() - start < seconds * 1_000_000_000L) {
                KafkaMessage message = new KafkaMessage("bench", null);
                message.setBusinessKey(message.getId());
                message.setPayload(PAYLOAD);
                service.commit(null, null, service.prepare(message));
                committed.increment();
            }
            return null;
        };
        for (Future<Void> result : THREADS.invokeAll(Collections.nCopies(threads, caller))) {
            result.get();
        }
        return Math.round((committed.sum() - before) * 1e9 / (System.nanoTime() - start));
    }
}
