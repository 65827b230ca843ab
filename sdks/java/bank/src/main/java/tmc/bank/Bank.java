package tmc.bank;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.util.backoff.FixedBackOff;

/** Moves money from one database to another. Run it once with the profile "sender", and once with "receiver". */
@SpringBootApplication(proxyBeanMethods = false)
@EnableScheduling
public class Bank {
    public static void main(String[] arguments) {
        SpringApplication.run(Bank.class, arguments);
    }

    /** By default a record is skipped after ten failures, which would lose money in an outage. */
    @Bean
    @Profile("receiver")
    DefaultErrorHandler repeatForever() {
        return new DefaultErrorHandler(new FixedBackOff(500, FixedBackOff.UNLIMITED_ATTEMPTS));
    }
}
