package tmc.testbed;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tmc.testbed.Waiting.eventually;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** A process with a folder of its own. A guard kills it and removes the folder when this JVM ends, however it ends. */
public final class Child implements AutoCloseable {
    public static final Path ROOT = Path.of(System.getProperty("tmc.root")).normalize();
    public static final String SERVICES = ROOT.resolve("scripts/services").toString();
    private static final Set<Integer> PORTS = ConcurrentHashMap.newKeySet();

    public final Path folder = Waiting.unchecked(() -> Files.createTempDirectory("tmc-java-"));
    private final Process guard = spawn(List.of(SERVICES, "guard", folder.toString()), ProcessBuilder.Redirect.DISCARD);
    private List<String> command;
    private Process process;

    /** From below the range of outgoing connections, so that it is still free after a restart. */
    public static int freePort() {
        while (true) {
            int port = ThreadLocalRandom.current().nextInt(10_000, 17_000);
            try (ServerSocket socket = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
                if (PORTS.add(port)) {
                    return socket.getLocalPort();
                }
            } catch (IOException taken) {
                PORTS.add(port);
            }
        }
    }

    public static Child service(String name, int... ports) {
        Child child = new Child();
        List<String> command = new ArrayList<>(List.of(SERVICES, "run", name, child.folder.toString()));
        IntStream.of(ports).forEach(port -> command.add(String.valueOf(port)));
        return child.start(command);
    }

    public static Child java(Class<?> main, String... arguments) {
        List<String> command = new ArrayList<>(List.of(Path.of(System.getProperty("java.home"), "bin/java").toString(),
                "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m", "-Dtmc.root=" + ROOT,
                "-cp", System.getProperty("java.class.path"), main.getName()));
        command.addAll(List.of(arguments));
        return new Child().start(command);
    }

    /** Runs a short command, and gives what it prints. */
    public static String output(String... command) {
        return Waiting.unchecked(() -> {
            Process run = new ProcessBuilder(command).redirectErrorStream(true).start();
            String text = new String(run.getInputStream().readAllBytes(), UTF_8);
            assertEquals(0, run.waitFor(), String.join(" ", command) + ": " + text);
            return text;
        });
    }

    public Child start(List<String> words) {
        command = words;
        process = spawn(command, ProcessBuilder.Redirect.to(folder.resolve("output").toFile()));
        tellGuard(String.valueOf(process.pid()));
        return this;
    }

    /** Fails at once, with what the process printed, if it has ended. */
    public void await(String what, Callable<Boolean> isSo) {
        eventually(what, () -> {
            assertTrue(process.isAlive(), () -> command.get(0) + " has ended:\n" + printed());
            return isSo.call();
        });
    }

    public void awaitOutput(String text) {
        await("it prints " + text, () -> printed().contains(text));
    }

    public String printed() {
        return Waiting.unchecked(() -> new String(Files.readAllBytes(folder.resolve("output")), UTF_8));
    }

    public int exitCode() {
        return Waiting.unchecked(process::waitFor);
    }

    public void signal(String name) {
        output("bash", "-c", "kill -" + name + " -- -" + process.pid());
    }

    /** As kill -9 does. */
    public void kill() {
        Waiting.unchecked(() -> process.destroyForcibly().waitFor());
        tellGuard("");
    }

    public void restart() {
        kill();
        start(command);
    }

    @Override
    public void close() {
        Waiting.unchecked(() -> {
            guard.getOutputStream().close();
            return guard.waitFor();
        });
    }

    private void tellGuard(String group) {
        try {
            guard.getOutputStream().write((group + "\n").getBytes(UTF_8));
            guard.getOutputStream().flush();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** In a process group of its own. */
    private static Process spawn(List<String> words, ProcessBuilder.Redirect output) {
        List<String> detached = Stream.concat(Stream.of("setsid"), words.stream()).toList();
        return Waiting.unchecked(new ProcessBuilder(detached).redirectErrorStream(true).redirectOutput(output)::start);
    }
}
