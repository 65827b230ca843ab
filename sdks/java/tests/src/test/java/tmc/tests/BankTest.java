package tmc.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static tmc.testbed.Waiting.eventually;

import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.parallel.Isolated;
import tmc.bank.Bank;
import tmc.testbed.Child;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.Kafka;
import tmc.testbed.TmcServer;
import tmc.testbed.Waiting;

/**
 * The example bank, from PostgreSQL through Kafka to MySQL, while its processes and TMC are killed.
 * TMC_TRANSFERS and TMC_SEED change the run.
 */
@Isolated
class BankTest {
    private static final int ACCOUNTS = 200;
    private static final int PARTITIONS = 4;
    private static final long OPENING_BALANCE = 1_000_000_000;
    private static final int TRANSFERS_PER_KILL = 1667;

    private final int transfers = Integer.parseInt(System.getenv().getOrDefault("TMC_TRANSFERS", "20000"));
    private final long seed = Long.parseLong(System.getenv().getOrDefault("TMC_SEED", "1"));
    private final Random random = new Random(seed);
    private final long[] debited = new long[ACCOUNTS];
    private final long[] credited = new long[ACCOUNTS];
    private final Database from = openBank(Engine.POSTGRES, "sender", OPENING_BALANCE);
    private final Database to = openBank(Engine.MYSQL, "receiver", 0);
    private int orders;

    @Test
    @Timeout(value = 1, unit = TimeUnit.DAYS)
    void everyBalanceIsExact() throws Exception {
        Kafka.createTopic("transfers", PARTITIONS);
        try (from; to; TmcServer server = new TmcServer(Kafka.DESTINATION + """
                [apps.default.streams.bank]
                check = { after = "1s" }
                routes = [{ topic = "transfers", destination = "broker" }]
                """); Child sender = start("sender", from, server); Child receiver = start("receiver", to, server)) {
            List<Child> victims = Arrays.asList(sender, receiver, server.process);
            int kills = Math.max(3, Math.round((float) transfers / TRANSFERS_PER_KILL));
            for (int kill = 0; kill < kills; kill++) {
                if (kill % 3 == 0) {
                    Collections.shuffle(victims, random);
                }
                int before = (int) ((long) transfers * kill / kills);
                int batch = (int) ((long) transfers * (kill + 1) / kills) - before;
                // All three run when the orders come, so that the kill strikes in the middle of the work.
                receiver.await("the receiver has caught up", () -> to.count("tmc_inbox") >= before * 0.95);
                order(batch);
                int moment = before + 1 + random.nextInt(batch * 3 / 4 + 1);
                Child victim = victims.get(kill % 3);
                victim.await("the moment to kill comes", () -> moment
                        <= (victim == receiver ? to.count("tmc_inbox") : from.count("orders WHERE state = 'paid'")));
                victim.restart();
            }
            sender.await("all orders are done", () -> from.count("orders WHERE state = 'open'") == 0);
            eventually("TMC has nothing left", () -> Stream.of("prepared", "in_doubt", "committed", "dead")
                    .allMatch(state -> server.list(state).isEmpty()));
            receiver.await("Kafka has nothing left", () -> Kafka.lag("transfers", PARTITIONS, "bank") == 0);

            String run = "seed " + seed;
            assertEquals(transfers, from.count("orders WHERE state = 'paid'"), run);
            assertEquals(transfers, to.count("tmc_inbox"), run);
            assertArrayEquals(LongStream.of(debited).map(sum -> OPENING_BALANCE - sum).toArray(), balances(from), run);
            assertArrayEquals(credited, balances(to), run);
            System.out.printf("%d transfers, %d refused, %d kills, %d rolled back by the fence%n", transfers,
                    orders - transfers, kills, from.count("tmc_fence WHERE outcome = 'rollback'"));
        }
    }

    /** So many that can be paid, and among them some that cannot. */
    private void order(int payable) {
        List<Object[]> rows = new ArrayList<>();
        int left = payable;
        while (left > 0) {
            int source = random.nextInt(ACCOUNTS);
            int target = random.nextInt(ACCOUNTS);
            long amount = random.nextInt(30) == 0 ? 2 * OPENING_BALANCE : 1 + random.nextInt(1000);
            rows.add(new Object[] {orders++, source, target, amount});
            if (amount < OPENING_BALANCE) {
                debited[source] += amount;
                credited[target] += amount;
                left--;
            }
        }
        from.sql.batchUpdate("INSERT INTO orders (id, source, target, amount) VALUES (?, ?, ?, ?)", rows);
    }

    private static Database openBank(Engine engine, String role, long balance) {
        Database database = engine.newDatabase();
        database.script(Waiting.unchecked(
                () -> Files.readString(Child.ROOT.resolve("sdks/java/bank/src/main/resources/" + role + ".sql"))));
        database.sql.batchUpdate("INSERT INTO accounts VALUES (?, ?)",
                IntStream.range(0, ACCOUNTS).mapToObj(id -> new Object[] {id, balance}).toList());
        return database;
    }

    private static Child start(String role, Database database, TmcServer server) {
        return Child.java(Bank.class, "--spring.profiles.active=" + role, "--tmc.address=" + server.address,
                "--spring.datasource.url=" + database.jdbcUrl, "--spring.kafka.bootstrap-servers=" + Kafka.ADDRESS);
    }

    private static long[] balances(Database database) {
        return database.sql.queryForList("SELECT balance FROM accounts ORDER BY id", Long.class).stream()
                .mapToLong(Long::longValue).toArray();
    }
}
