package tmc.client;

import io.grpc.Metadata;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** Where TMC is and how to call it. It is immutable. Each producer and consumer makes a connection of its own. */
public final class TmcClient {
    private static final int DEFAULT_PORT = 7400;
    private static final Duration LONGEST_WAIT = Duration.ofDays(365);

    private final List<String> addresses;
    private final String key;
    private final String app;
    private final Duration timeout;
    /** Null for plaintext. */
    private final Tls tls;
    private final Consumer<Map<String, String>> inject;

    private TmcClient(List<String> addresses, String key, String app, Duration timeout, Tls tls,
            Consumer<Map<String, String>> inject) {
        this.addresses = addresses;
        this.key = key;
        this.app = app;
        this.timeout = timeout;
        this.tls = tls;
        this.inject = inject;
    }

    /**
     * Takes {@code HOST:PORT}, or a cluster's nodes with commas between them. {@code https://} before any of them turns
     * TLS on for all. It contacts nothing.
     */
    public static TmcClient of(String addresses) {
        return of(List.of(addresses));
    }

    public static TmcClient of(List<String> addresses) {
        List<String> parsed = addresses.stream().flatMap(text -> Stream.of(text.split(",")))
                .filter(text -> !text.isBlank()).map(TmcClient::parse).distinct().toList();
        if (parsed.isEmpty()) {
            throw new IllegalArgumentException("give the server's address, such as 127.0.0.1:7400");
        }
        boolean isSecure = String.join(",", addresses).matches("(?is).*https://.*");
        return new TmcClient(parsed, null, null, Duration.ofSeconds(10), isSecure ? Tls.USUAL : null, null);
    }

    /** The application's key, or an operator's. White space around it is ignored. */
    public TmcClient key(String key) {
        return new TmcClient(addresses, printable("key", key), app, timeout, tls, inject);
    }

    /** The application that an operator's key acts on. */
    public TmcClient app(String app) {
        return new TmcClient(addresses, key, printable("application", app), timeout, tls, inject);
    }

    /** How long each call may take, with all its repeats. 10 seconds by default. */
    public TmcClient timeout(Duration timeout) {
        return new TmcClient(addresses, key, app, checkedTimeout(timeout), tls, inject);
    }

    /** Turns TLS on, and trusts the authorities in this PEM file in place of the JVM's. */
    public TmcClient caFile(Path file) {
        Tls before = Objects.requireNonNullElse(tls, Tls.USUAL);
        return with(new Tls(Objects.requireNonNull(file, "file"), before.certFile(), before.keyFile()));
    }

    /** Turns TLS on, and presents this certificate. Both files are PEM, and the key is PKCS#8. */
    public TmcClient clientCertificate(Path certFile, Path keyFile) {
        if (certFile == null || keyFile == null) {
            throw new IllegalArgumentException("the certificate's file and the key's file go together");
        }
        return with(new Tls(Objects.requireNonNullElse(tls, Tls.USUAL).caFile(), certFile, keyFile));
    }

    /**
     * The injector runs on the caller's thread at each prepare, and puts the current {@code traceparent} and
     * {@code tracestate}. They go on each message that has no {@code traceparent} of its own.
     */
    public TmcClient traceContext(Consumer<Map<String, String>> injector) {
        return new TmcClient(addresses, key, app, timeout, tls, Objects.requireNonNull(injector, "injector"));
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

    Tls tls() {
        return tls;
    }

    /** Anything else that a propagator puts would make a repeated prepare differ. */
    Map<String, String> currentTrace() {
        if (inject == null) {
            return Map.of();
        }
        Map<String, String> context = new HashMap<>();
        inject.accept(context);
        context.keySet().retainAll(List.of("traceparent", "tracestate"));
        context.values().removeIf(value -> value == null || value.isEmpty());
        return context;
    }

    private TmcClient with(Tls files) {
        // A file that is wrong fails here, and not at each connection.
        files.context();
        return new TmcClient(addresses, key, app, timeout, files, inject);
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
        String authority = typed.strip().replaceFirst("(?i)^https?://", "").replaceFirst("/+$", "");
        String host = authority.replaceFirst(":\\d{1,5}$", "");
        int port = host.equals(authority) ? DEFAULT_PORT : Integer.parseInt(authority.substring(host.length() + 1));
        if (!host.matches("[\\w.-]+|\\[[\\p{XDigit}:.]+]") || port < 1 || port > 65_535) {
            throw new IllegalArgumentException(
                    "the server's address must be HOST:PORT, such as 127.0.0.1:7400, with or without http(s)://");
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
