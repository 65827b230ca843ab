package tmc.client.jdbc;

import java.sql.SQLException;
import java.time.Clock;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import javax.sql.DataSource;
import tmc.client.Check;
import tmc.client.ProducerBuilder;
import tmc.client.Verdict;

/** A business database with the table tmc_fence, and the name that TMC knows it by. It is immutable. */
public final class Fence {
    final String name;
    final DataSource dataSource;
    final boolean answersChecks;
    final Clock clock;

    private Fence(String name, DataSource dataSource, boolean answersChecks, Clock clock) {
        this.name = name;
        this.dataSource = Objects.requireNonNull(dataSource, "dataSource");
        this.answersChecks = answersChecks;
        this.clock = Objects.requireNonNull(clock, "clock");
    }

    /**
     * The data source must be the primary. All producers on this database use the same name, and no other database
     * may have it: a check-back in the wrong one finds no row, and rolls the messages back.
     */
    public static Fence of(String name, DataSource dataSource) {
        if (name.isBlank()) {
            throw new IllegalArgumentException("a fence needs a name");
        }
        return new Fence(name, dataSource, true, Clock.systemUTC());
    }

    /** TMC has this database in its configuration, so the SDK neither answers check-backs nor deletes old rows. */
    public Fence checkedByTmc() {
        return new Fence(name, dataSource, false, clock);
    }

    /** What measures the age of a transaction, and of a decision. */
    public Fence clock(Clock time) {
        return new Fence(name, dataSource, answersChecks, time);
    }

    /** Unless TMC checks this database itself, the fence becomes the producer's checker. */
    public FencedProducer connect(ProducerBuilder producer) {
        if (answersChecks) {
            producer.fencedChecker(name, this::check);
        }
        return new FencedProducer(this, producer.connect());
    }

    private Map<String, Verdict> check(List<Check> checks) throws SQLException {
        try (LocalTransaction local = LocalTransaction.open(dataSource)) {
            FenceTable table = new FenceTable(new Sql(local.connection), checks.get(0).app(), checks.get(0).stream());
            return table.check(checks.stream().map(Check::id).toList());
        }
    }
}
