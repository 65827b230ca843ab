package tmc.client;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioSocketChannel;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;

/** One connection to one node, with its stream and a watch on whether the node still answers. */
final class Line<R> extends ClientCall.Listener<R> {
    /** Any answer to it, even an error, shows that the node runs. gRPC's own pings come 10 seconds apart at best. */
    private static final MethodDescriptor<byte[], byte[]> PROBE = MethodDescriptor.newBuilder(Wire.BYTES, Wire.BYTES)
            .setType(MethodDescriptor.MethodType.UNARY).setFullMethodName("grpc.health.v1.Health/Check").build();
    private static final int LARGEST_REPLY = 256 << 20;
    private static final int WINDOW_BYTES = 8 << 20;
    private static final int REPLIES_ASKED_FOR = 1 << 20;
    /** A node that answers probes but no calls for this long, as a proxy can, is given up. */
    private static final long STALL_MILLIS = 30_000;

    /** How long opening may take, and after what silence a node is probed, and given up. */
    private record Patience(long openMillis, long probeMillis, long silenceMillis) {
        static final Patience ALONE = new Patience(10_000, 5_000, 15_000);
        static final Patience IN_CLUSTER = new Patience(2_000, 1_000, 3_500);
    }

    private final Link<R> link;
    private final String address;
    private final Patience patience;
    private final ManagedChannel channel;
    private final ClientCall<byte[], R> call;
    private volatile boolean isOpen;
    private boolean isShut;
    private boolean isHalfClosed;
    private boolean isProbing;
    private long replies;
    private long watchedFlight;
    // These count ticks, so that a pause of this process is not held against the node.
    private long silentMillis;
    private long stalledMillis;

    Line(Link<R> link, String address) {
        this.link = link;
        this.address = address;
        patience = link.client.addresses().size() > 1 ? Patience.IN_CLUSTER : Patience.ALONE;
        var builder = NettyChannelBuilder.forTarget("dns:///" + address.replace("[", "%5B").replace("]", "%5D"));
        Tls tls = link.client.tls();
        channel = (tls == null ? builder.usePlaintext() : builder.sslContext(tls.context()))
                .eventLoopGroup(link.loop).channelType(NioSocketChannel.class).directExecutor()
                .disableRetry().flowControlWindow(WINDOW_BYTES).maxInboundMessageSize(LARGEST_REPLY)
                .intercept(MetadataUtils.newAttachHeadersInterceptor(link.client.credentials())).build();
        call = channel.newCall(link.method, CallOptions.DEFAULT);
    }

    void start(byte[] opening) {
        call.start(this, new Metadata());
        call.request(2 * REPLIES_ASKED_FOR);
        send(opening);
    }

    /** For unary calls beside the stream. */
    ManagedChannel channel() {
        return channel;
    }

    boolean isOpen() {
        return isOpen;
    }

    void markOpen() {
        isOpen = true;
    }

    boolean canSend() {
        return isOpen && !isHalfClosed;
    }

    void send(byte[] frame) {
        call.sendMessage(frame);
    }

    /** Asks the server to answer what it has, and end. */
    void halfClose() {
        isHalfClosed = true;
        call.halfClose();
    }

    void shut() {
        isShut = true;
        channel.shutdownNow();
    }

    void tick(long oldestFlight) {
        silentMillis += Link.TICK_MILLIS;
        stalledMillis = oldestFlight != 0 && oldestFlight == watchedFlight ? stalledMillis + Link.TICK_MILLIS : 0;
        watchedFlight = oldestFlight;
        if (silentMillis >= (isOpen ? patience.silenceMillis : patience.openMillis) || stalledMillis >= STALL_MILLIS) {
            fail(TmcException.unavailable(address + " does not answer"));
        } else if (isOpen && !isProbing && silentMillis >= patience.probeMillis) {
            probe();
        }
    }

    private void probe() {
        isProbing = true;
        ClientCalls.futureUnaryCall(channel.newCall(PROBE, CallOptions.DEFAULT), new byte[0]).addListener(() -> {
            // If it was the connection that failed, the stream ends too.
            isProbing = false;
            silentMillis = 0;
        }, link::run);
    }

    @Override
    public void onMessage(R reply) {
        if (!link.loop.inEventLoop()) {
            link.run(() -> onMessage(reply));
        } else if (!isShut) {
            silentMillis = 0;
            if (++replies % REPLIES_ASKED_FOR == 0) {
                call.request(REPLIES_ASKED_FOR);
            }
            try {
                link.replied(reply, !isOpen);
            } catch (TmcException nonsense) {
                fail(nonsense);
            }
        }
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
        // Later, since this can be called from within a send.
        link.run(() -> fail(TmcException.of(status, trailers)));
    }

    private void fail(TmcException why) {
        if (!isShut) {
            shut();
            link.lost(why);
        }
    }
}
