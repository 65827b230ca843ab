package tmc.client;

import io.grpc.Metadata;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;

/** Where TMC is and how to call it. It is immutable. Each producer and consumer makes a connection of its own. */
public final class TmcClient {
    private static final int DEFAULT_PORT = 7400;
    private static final Duration LONGEST_WAIT = Duration.ofDays(365);

    private final List<String> addresses;
    private final String key;
    private final String app;
    private final Duration timeout;

    private TmcClient(List<String> addresses, String key, String app, Duration timeout) {
        this.addresses = addresses;
        this.key = key;
        this.app = app;
        this.timeout = timeout;
    }

    /** Takes {@code HOST:PORT}, or a cluster's nodes with commas between them. It contacts nothing. */
    public static TmcClient of(String addresses) {
        return of(List.of(addresses));
    }

    public static TmcClient of(List<String> addresses) {
        List<String> parsed = addresses.stream().flatMap(text -> Stream.of(text.split(",")))
                .filter(text -> !text.isBlank()).map(TmcClient::parse).distinct().toList();
        if (parsed.isEmpty()) {
            throw new IllegalArgumentException("give the server's address, such as 127.0.0.1:7400");
        }
        return new TmcClient(parsed, null, null, Duration.ofSeconds(10));
    }

    /** The application's key, or an operator's. White space around it is ignored. */
    public TmcClient key(String key) {
        return new TmcClient(addresses, printable("key", key), app, timeout);
    }

    /** The application that an operator's key acts on. */
    public TmcClient app(String app) {
        return new TmcClient(addresses, key, printable("application", app), timeout);
    }

    /** How long each call may take, with all its repeats. 10 seconds by default. */
    public TmcClient timeout(Duration timeout) {
        return new TmcClient(addresses, key, app, checkedTimeout(timeout));
    }

    public Duration timeout() {
        return timeout;
    }

    /** Each as {@code HOST:PORT}. */
    public List<String> addresses() {
        return addresses;
    }

    public ProducerBuilder producer() {
        return new ProducerBuilder(this);
    }

    /** Reads a topic of the built-in queue as a member of the group. */
    public ConsumerBuilder consumer(String topic, String group) {
        return new ConsumerBuilder(this, topic, group);
    }

    Metadata credentials() {
        Metadata headers = new Metadata();
        if (key != null) {
            headers.put(Wire.header("authorization"), "Bearer " + key);
        }
        if (app != null) {
            headers.put(Wire.header("tmc-app"), app);
        }
        return headers;
    }

    static Duration checkedTimeout(Duration timeout) {
        if (timeout.isNegative() || timeout.isZero()) {
            throw new IllegalArgumentException("the timeout must be above zero");
        }
        return capped(timeout);
    }

    /** Keeps deadlines clear of overflow. */
    static Duration capped(Duration wait) {
        return wait.compareTo(LONGEST_WAIT) < 0 ? wait : LONGEST_WAIT;
    }

    /** A bad address is not quoted, because a URL with more than a host and a port may hold a password. */
    private static String parse(String typed) {
        String authority = typed.strip().replaceFirst("(?i)^http://", "").replaceFirst("/+$", "");
        String host = authority.replaceFirst(":\\d{1,5}$", "");
        int port = host.equals(authority) ? DEFAULT_PORT : Integer.parseInt(authority.substring(host.length() + 1));
        if (!host.matches("[\\w.-]+|\\[[\\p{XDigit}:.]+]") || port < 1 || port > 65_535) {
            throw new IllegalArgumentException(
                    "the server's address must be HOST:PORT, such as 127.0.0.1:7400, with or without http://");
        }
        return host + ":" + port;
    }

    private static String printable(String what, String text) {
        String stripped = text.strip();
        if (!stripped.matches("[ -~]+")) {
            throw new IllegalArgumentException("the " + what + " must be printable ASCII, and not empty");
        }
        return stripped;
    }
}
