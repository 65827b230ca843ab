package tmc.client;

import io.grpc.MethodDescriptor;
import io.grpc.netty.shaded.io.netty.channel.EventLoop;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * The one thread behind a producer or a consumer. It does the I/O, keeps a two-way stream open to one node or another,
 * and keeps time for all the calls.
 */
final class Link<R> {
    static final Logger LOG = System.getLogger("tmc.client");
    static final long TICK_MILLIS = 25;
    /** A connection that lasted this long starts the back-off afresh. */
    private static final long STEADY_NANOS = TimeUnit.SECONDS.toNanos(1);

    final TmcClient client;
    final MethodDescriptor<byte[], R> method;
    final EventLoop loop;

    private final Conversation<?, R> conversation;
    private final CompletableFuture<Void> firstOpened = new CompletableFuture<>();
    private final CompletableFuture<Void> ended = new CompletableFuture<>();
    private volatile Line<R> line;
    private volatile TmcException trouble;
    private int node;
    private int failures;
    private long connectedAt;

    // Its successor is missing from the older gRPC releases that an application may pick.
    @SuppressWarnings("deprecation")
    Link(TmcClient client, MethodDescriptor<byte[], R> method, Conversation<?, R> conversation) {
        this.client = client;
        this.method = method;
        this.conversation = conversation;
        loop = new io.grpc.netty.shaded.io.netty.channel.nio.NioEventLoopGroup(1, daemons("tmc-link")).next();
        node = ThreadLocalRandom.current().nextInt(client.addresses().size());
    }

    static ThreadFactory daemons(String name) {
        return task -> {
            Thread thread = new Thread(task, name);
            thread.setDaemon(true);
            return thread;
        };
    }

    /** The wait before the next try: 10 ms doubling up to 640 ms, less a random part so that clients spread out. */
    static long backoffNanos(int failures) {
        long longest = TimeUnit.MILLISECONDS.toNanos(10L << Math.min(failures, 6));
        return ThreadLocalRandom.current().nextLong(longest / 2, longest);
    }

    /** Waits for the first connection, through failures that may pass. */
    void start() {
        loop.scheduleWithFixedDelay(this::tick, TICK_MILLIS, TICK_MILLIS, TimeUnit.MILLISECONDS);
        run(this::connect);
        TmcException failure;
        try {
            firstOpened.get(client.timeout().toNanos(), TimeUnit.NANOSECONDS);
            return;
        } catch (ExecutionException refused) {
            failure = ((TmcException) refused.getCause()).unknownIf(false);
        } catch (TimeoutException late) {
            failure = TmcException.deadline(trouble);
        } catch (InterruptedException interrupted) {
            failure = TmcException.interrupted();
        }
        run(this::end);
        throw failure;
    }

    /** Waits for the conversation to finish, and ends it if that takes longer than a call may. */
    void finish() {
        wake();
        try {
            ended.get(client.timeout().toMillis() + 2 * TICK_MILLIS, TimeUnit.MILLISECONDS);
        } catch (ExecutionException | TimeoutException late) {
            run(this::end);
            ended.completeOnTimeout(null, 1, TimeUnit.SECONDS).join();
        } catch (InterruptedException interrupted) {
            run(this::end);
            Thread.currentThread().interrupt();
        }
    }

    void wake() {
        run(this::flush);
    }

    /** Hands a task to the link's thread, unless the link has ended. */
    void run(Runnable task) {
        try {
            loop.execute(task);
        } catch (RejectedExecutionException gone) {
            LOG.log(Level.TRACE, "a task came after the close");
        }
    }

    /** Null while there is no open connection. Any thread may ask. */
    Line<R> openLine() {
        Line<R> current = line;
        return current != null && current.isOpen() ? current : null;
    }

    boolean hasEnded() {
        return ended.isDone();
    }

    TmcException trouble() {
        return trouble;
    }

    boolean canSend() {
        return line != null && line.canSend();
    }

    void send(byte[] frame) {
        line.send(frame);
    }

    void replied(R reply, boolean isFirst) {
        if (isFirst) {
            conversation.opened(reply);
            line.markOpen();
            trouble = null;
            firstOpened.complete(null);
        } else {
            conversation.reply(reply);
            Optional<TmcException> unavailable = conversation.backlog.unavailability();
            if (unavailable.isPresent() && client.addresses().size() > 1) {
                // This node may be cut off where another is not.
                throw unavailable.get();
            }
        }
        flush();
    }

    void lost(TmcException why) {
        line = null;
        trouble = why;
        if (System.nanoTime() - connectedAt >= STEADY_NANOS) {
            failures = 0;
        }
        if (failures == 0 && !conversation.isClosing) {
            LOG.log(Level.WARNING, "not connected to TMC at {0}; trying again: {1}", address(), why.detail());
        }
        if (!why.isPassing()) {
            firstOpened.completeExceptionally(why);
        }
        conversation.disconnected(why);
        int nodes = client.addresses().size();
        node = (node + 1) % nodes;
        loop.schedule(this::connect, backoffNanos(failures / nodes), TimeUnit.NANOSECONDS);
        failures = Math.min(failures + 1, 1 << 20);
        flush();
    }

    private String address() {
        return client.addresses().get(node);
    }

    private void connect() {
        if (!hasEnded()) {
            connectedAt = System.nanoTime();
            try {
                line = new Line<>(this, address());
            } catch (IllegalArgumentException unfit) {
                lost(TmcException.unavailable("no connection can be made: " + unfit.getMessage()));
                return;
            }
            line.start(conversation.opening());
        }
    }

    private void tick() {
        if (!hasEnded()) {
            conversation.tick(System.nanoTime());
            if (line != null) {
                line.tick(conversation.backlog.oldestFlight());
            }
            flush();
        }
    }

    private void flush() {
        if (!hasEnded()) {
            // Read first, so that the flush takes every call that came before the close.
            boolean wasClosing = conversation.isClosing;
            conversation.flush(wasClosing);
            if (wasClosing && conversation.isFinished()) {
                end();
            }
        }
    }

    private void end() {
        if (!hasEnded()) {
            if (line != null) {
                line.shut();
                line = null;
            }
            conversation.abandon();
            ended.complete(null);
            loop.parent().shutdownGracefully(100, 2000, TimeUnit.MILLISECONDS);
        }
    }
}
