package tmc.tests;

import jakarta.persistence.EntityManagerFactory;
import javax.sql.DataSource;
import org.springframework.boot.Banner;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.orm.jpa.JpaTransactionManager;
import org.springframework.orm.jpa.LocalContainerEntityManagerFactoryBean;
import org.springframework.orm.jpa.persistenceunit.PersistenceManagedTypes;
import org.springframework.orm.jpa.vendor.HibernateJpaVendorAdapter;
import tmc.testbed.Database;
import tmc.testbed.Engine;
import tmc.testbed.TmcServer;

/** A Spring Boot application with the starter, on a real database and the real server. */
final class SpringShop implements AutoCloseable {
    final Database database;
    final TmcServer server = new TmcServer();
    final ConfigurableApplicationContext context;

    SpringShop(Engine engine, Class<?>... beans) {
        database = engine.newDatabase().withPayments();
        context = start(new SpringApplicationBuilder(beans).properties("tmc.fence=shop").initializers(
                starting -> starting.getBeanFactory().registerSingleton("dataSource", database.pool)), server);
    }

    /** One at a time, since Spring Boot sets up logging for the whole JVM. */
    static synchronized ConfigurableApplicationContext start(SpringApplicationBuilder application, TmcServer server) {
        return application.sources(Defaults.class).bannerMode(Banner.Mode.OFF).registerShutdownHook(false)
                .properties("tmc.address=" + server.address, "tmc.timeout=30s").run();
    }

    @Override
    public void close() {
        context.close();
        server.close();
        database.close();
    }

    /** All that an application needs. */
    @EnableAutoConfiguration
    static class Defaults {
    }

    /** In place of the JDBC transaction manager. */
    static class WithJpa {
        @Bean
        LocalContainerEntityManagerFactoryBean entityManagerFactory(DataSource dataSource) {
            LocalContainerEntityManagerFactoryBean factory = new LocalContainerEntityManagerFactoryBean();
            factory.setDataSource(dataSource);
            factory.setJpaVendorAdapter(new HibernateJpaVendorAdapter());
            factory.setManagedTypes(PersistenceManagedTypes.of(Payment.class.getName()));
            return factory;
        }

        @Bean
        JpaTransactionManager transactionManager(EntityManagerFactory factory) {
            return new JpaTransactionManager(factory);
        }
    }
}
