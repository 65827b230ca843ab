import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.HashMap;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.ConcurrentHashMap;

/** Drives a stock client by lines on standard input, and reports by lines on standard output. See README.md. */
abstract class Puppet {
    static final int PATIENCE_MILLIS = 20_000;
    private static final PrintStream EVENTS = System.out;

    /** How to stop each producer and consumer, by name. */
    final Map<String, AutoCloseable> running = new ConcurrentHashMap<>();
    String address;
    private Path database;

    abstract void obey(Map<String, String> command) throws Exception;

    final void run(String[] arguments) throws IOException {
        address = arguments[0];
        database = Path.of(arguments[1]);
        System.setOut(System.err);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            var command = new HashMap<String, String>();
            for (String pair : line.split("&")) {
                String[] parts = pair.split("=", 2);
                command.put(decoded(parts[0]), decoded(parts[1]));
            }
            new Thread(() -> answer(command)).start();
        }
        Runtime.getRuntime().halt(0);
    }

    private void answer(Map<String, String> command) {
        String id = command.getOrDefault("id", "");
        try {
            if (command.get("do").equals("stop")) {
                running.remove(command.get("name")).close();
            } else {
                obey(command);
            }
            emit(Map.of("event", "done", "id", id));
        } catch (Throwable error) {
            error.printStackTrace();
            var causes = new StringJoiner(": ");
            for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                causes.add(cause.toString());
            }
            emit(Map.of("event", "failed", "id", id, "error", causes.toString()));
        }
    }

    static byte[] body(Map<String, String> command) {
        String padding = " ".repeat(Integer.parseInt(command.getOrDefault("pad", "0")));
        return (command.get("body") + padding).getBytes(StandardCharsets.UTF_8);
    }

    static Map<String, String> properties(Map<String, String> command) {
        var properties = new HashMap<String, String>();
        command.forEach((name, value) -> properties.put(name.startsWith("p.") ? name.substring(2) : "", value));
        properties.remove("");
        return properties;
    }

    static <T> T choose(String outcome, T commit, T rollback, T unknown) {
        return Map.of("commit", commit, "rollback", rollback).getOrDefault(outcome, unknown);
    }

    /** What the business database says of a message. */
    final String check(String name, String topic, byte[] body) {
        emit(Map.of("event", "checked", "name", name, "topic", topic, "label", label(body)));
        try {
            return Files.readString(database.resolve(label(body)));
        } catch (IOException missing) {
            return "unknown";
        }
    }

    /** Reports a message, and says whether the consumer succeeds with it. */
    static boolean consume(String name, byte[] body, int attempt, Map<String, String> properties, String... more) {
        var event = new HashMap<>(Map.of("event", "got", "name", name, "label", label(body)));
        event.put("attempt", String.valueOf(attempt));
        event.put("base64", Base64.getEncoder().encodeToString(body));
        properties.forEach((property, value) -> event.put("p." + property, value));
        for (int at = 0; at < more.length; at += 2) {
            event.put(more[at], more[at + 1]);
        }
        emit(event);
        return !label(body).contains("poison") && !(label(body).contains("flaky") && attempt == 1);
    }

    /** Takes the time that the consumer was told to take, and says whether it got to the end. */
    static boolean work(Map<String, String> command) {
        try {
            Thread.sleep(Long.parseLong(command.getOrDefault("millis", "0")));
            return true;
        } catch (InterruptedException stopped) {
            return false;
        }
    }

    private static String label(byte[] body) {
        return new String(body, 0, Math.min(body.length, 100), StandardCharsets.UTF_8).strip();
    }

    private static String decoded(String text) {
        return URLDecoder.decode(text, StandardCharsets.UTF_8);
    }

    private static void emit(Map<String, String> event) {
        var line = new StringJoiner("&");
        event.forEach((name, value) -> line.add(
            URLEncoder.encode(name, StandardCharsets.UTF_8) + "=" + URLEncoder.encode(value, StandardCharsets.UTF_8)));
        EVENTS.println(line);
    }
}
