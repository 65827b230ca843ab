package tmc.spring;

import java.io.File;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.convert.DurationUnit;

/**
 * The settings under {@code tmc}.
 *
 * @param address the server, or a cluster's nodes
 * @param stream by default, the application's only one
 * @param fence the name of the application's database. Without it there is no {@link Tmc} bean.
 * @param answerChecks false if TMC has the fence in its own configuration
 */
@ConfigurationProperties("tmc")
public record TmcProperties(
        @DefaultValue("127.0.0.1:7400") List<String> address,
        String key,
        String app,
        File caFile,
        File certFile,
        File keyFile,
        @DefaultValue("10s") @DurationUnit(ChronoUnit.SECONDS) Duration timeout,
        @DefaultValue("") String stream,
        String origin,
        String fence,
        @DefaultValue("true") boolean answerChecks,
        @DefaultValue("7d") @DurationUnit(ChronoUnit.DAYS) Duration inboxRetention) {

    /** Leaves out the key. */
    @Override
    public String toString() {
        return "TmcProperties[stream=" + stream + ", fence=" + fence + "]";
    }
}
