package tmc.spring;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.lang.reflect.UndeclaredThrowableException;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import tmc.client.Delivery;
import tmc.client.QueueConsumer;
import tmc.client.TmcException;

/** The threads of one listener. */
final class ListenerLoop {
    private static final Logger LOG = System.getLogger("tmc.spring");
    private static final Duration POLL = Duration.ofMillis(200);
    private static final long PAUSE_SECONDS = 5;
    private static final long STOP_SECONDS = 20;

    private final String name;
    private final QueueConsumer consumer;
    private final Consumer<Delivery> handler;
    private final ExecutorService threads;
    private final CountDownLatch stopping = new CountDownLatch(1);

    ListenerLoop(String name, QueueConsumer consumer, Consumer<Delivery> handler, int concurrency) {
        this.name = name;
        this.consumer = consumer;
        this.handler = handler;
        // Not daemons: they keep an application alive that does nothing but listen.
        threads = Executors.newFixedThreadPool(concurrency, task -> {
            Thread thread = new Thread(task, "tmc-listener " + name);
            thread.setDaemon(false);
            return thread;
        });
        for (int thread = 0; thread < concurrency; thread++) {
            threads.submit(this::run);
        }
    }

    void stopReceiving() {
        stopping.countDown();
        threads.shutdown();
    }

    /** Lets the running handlers finish, for a while. */
    void close() {
        try (consumer) {
            threads.awaitTermination(STOP_SECONDS, TimeUnit.SECONDS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        } catch (TmcException error) {
            LOG.log(Level.WARNING, "messages of {0} may come again: {1}", name, error.getMessage());
        }
        threads.shutdownNow();
    }

    private Void run() throws InterruptedException {
        while (stopping.getCount() > 0) {
            try {
                consumer.receive(POLL).ifPresent(this::handle);
            } catch (TmcException error) {
                // A handler may have left the thread interrupted, which must not end the listener.
                if (!Thread.interrupted()) {
                    LOG.log(Level.WARNING, "{0} cannot receive; trying again: {1}", name, error.getMessage());
                    stopping.await(PAUSE_SECONDS, TimeUnit.SECONDS);
                }
            }
        }
        return null;
    }

    private void handle(Delivery delivery) {
        try {
            handler.accept(delivery);
        } catch (RuntimeException | Error failure) {
            Throwable cause = failure instanceof UndeclaredThrowableException ? failure.getCause() : failure;
            LOG.log(Level.WARNING, name + " failed on message " + delivery.id(), cause);
            consumer.nack(delivery, cause.toString());
            return;
        }
        consumer.ack(delivery);
    }
}
