package tmc.spring;

import java.io.File;
import java.nio.file.Path;
import javax.sql.DataSource;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.env.Environment;
import org.springframework.jdbc.datasource.TransactionAwareDataSourceProxy;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.util.StringUtils;
import tmc.client.ProducerBuilder;
import tmc.client.TmcClient;
import tmc.client.jdbc.Fence;

/** The starter's beans. One of the application's own takes the place of each public one. */
@AutoConfiguration
@EnableConfigurationProperties(TmcProperties.class)
public class TmcAutoConfiguration {
    @Bean
    static TransactionWatch tmcTransactionWatch() {
        return new TransactionWatch();
    }

    @Bean
    static Listeners tmcListeners(ObjectProvider<TmcClient> client, ObjectProvider<TmcInbox> inbox,
            Environment environment) {
        return new Listeners(client, inbox, environment);
    }

    @Bean
    @ConditionalOnMissingBean
    TmcClient tmcClient(TmcProperties settings) {
        TmcClient client = TmcClient.of(settings.address()).timeout(settings.timeout());
        client = StringUtils.hasText(settings.key()) ? client.key(settings.key()) : client;
        client = settings.caFile() != null ? client.caFile(settings.caFile().toPath()) : client;
        if (settings.certFile() != null || settings.keyFile() != null) {
            client = client.clientCertificate(path(settings.certFile()), path(settings.keyFile()));
        }
        return StringUtils.hasText(settings.app()) ? client.app(settings.app()) : client;
    }

    /** Not lazy, since it must answer check-backs on what an earlier run left undecided. */
    @Bean
    @Lazy(false)
    @ConditionalOnMissingBean
    @ConditionalOnProperty("tmc.fence")
    Tmc tmc(TmcClient client, DataSource dataSource, TmcProperties settings) {
        ProducerBuilder producer = client.producer().stream(settings.stream());
        if (StringUtils.hasText(settings.origin())) {
            producer.origin(settings.origin());
        }
        Fence fence = Fence.of(settings.fence(), target(dataSource));
        return new Tmc((settings.answerChecks() ? fence : fence.checkedByTmc()).connect(producer));
    }

    /** Lazy, so that an application with no database starts. */
    @Bean
    @Lazy
    @ConditionalOnMissingBean
    TmcInbox tmcInbox(DataSource dataSource, PlatformTransactionManager manager, TmcProperties settings) {
        return new TmcInbox(target(dataSource), manager, settings.inboxRetention());
    }

    private static Path path(File file) {
        return file == null ? null : file.toPath();
    }

    /** Transaction managers look through this proxy too. */
    private static DataSource target(DataSource dataSource) {
        return dataSource instanceof TransactionAwareDataSourceProxy proxy ? proxy.getTargetDataSource() : dataSource;
    }
}
