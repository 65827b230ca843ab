package tmc.tests;

import java.sql.SQLException;
import java.time.Duration;
import tmc.client.TmcClient;
import tmc.client.jdbc.Fence;
import tmc.testbed.Database;
import tmc.testbed.Faults;

/** A producer in a process of its own, which stops at one point of a fenced transaction to be killed there. */
final class StoppingProducer {
    static final String STOPPED = "stopped";

    /** Where it stops. */
    enum Point { BEFORE_COMMIT, AFTER_COMMIT }

    private StoppingProducer() {
    }

    /** The arguments are TMC's address, the JDBC URL and the point. */
    public static void main(String[] arguments) throws SQLException {
        Database database = new Database(arguments[1], null);
        Point point = Point.valueOf(arguments[2]);
        database.faults.before(Faults.Step.COMMIT, real -> {
            if (point == Point.AFTER_COMMIT) {
                real.commit();
            }
            System.out.println(STOPPED);
            Thread.sleep(Long.MAX_VALUE);
        });
        TmcClient client = TmcClient.of(arguments[0]).timeout(Duration.ofMinutes(1));
        Shop.sell(Fence.of("shop", database.pool).checkedByTmc().connect(client.producer()), "a");
    }
}
