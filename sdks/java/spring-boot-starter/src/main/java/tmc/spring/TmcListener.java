package tmc.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Calls a bean's method for each message of a topic of the built-in queue. Its one parameter is a
 * {@link tmc.client.Delivery}, or the body as a {@code String} or {@code byte[]}. Returning acks the message, and
 * throwing spends an attempt. The texts may have <code>${placeholders}</code>.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface TmcListener {
    String topic();

    String group();

    /** Runs the method in a transaction with an inbox row, so that a duplicate has no second effect. */
    boolean inbox() default false;

    /** How many messages are handled at once. */
    int concurrency() default 1;

    /** How many messages may wait in this listener. */
    int prefetch() default 100;

    /** A message that is not handled within this time returns. The method always has half of it. */
    String visibility() default "30s";

    String tags() default "";

    String filter() default "";
}
