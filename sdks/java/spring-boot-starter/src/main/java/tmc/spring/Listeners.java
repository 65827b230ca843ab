package tmc.spring;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Function;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.context.SmartLifecycle;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.env.Environment;
import org.springframework.util.ReflectionUtils;
import tmc.client.ConsumerBuilder;
import tmc.client.Delivery;
import tmc.client.TmcClient;

/** Finds the {@link TmcListener} methods, and runs them while the application does. */
final class Listeners implements BeanPostProcessor, SmartLifecycle {
    private static final Map<Class<?>, Function<Delivery, Object>> PARAMETERS = Map.of(
            Delivery.class, delivery -> delivery, String.class, Delivery::text, byte[].class, Delivery::body);

    /** An annotated method, as it is called on its bean's proxy. */
    private record Endpoint(Object bean, Method method, TmcListener settings) {
    }

    private final ObjectProvider<TmcClient> client;
    private final ObjectProvider<TmcInbox> inbox;
    private final Environment environment;
    private final List<Endpoint> endpoints = new ArrayList<>();
    private final List<ListenerLoop> loops = new ArrayList<>();
    private volatile boolean isRunning;

    Listeners(ObjectProvider<TmcClient> client, ObjectProvider<TmcInbox> inbox, Environment environment) {
        this.client = client;
        this.inbox = inbox;
        this.environment = environment;
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
        Class<?> type = AopProxyUtils.ultimateTargetClass(bean);
        if (AnnotationUtils.isCandidateClass(type, TmcListener.class)) {
            MethodIntrospector.MetadataLookup<TmcListener> annotation =
                    method -> AnnotatedElementUtils.findMergedAnnotation(method, TmcListener.class);
            MethodIntrospector.selectMethods(type, annotation).forEach((method, found) -> add(bean, method, found));
        }
        return bean;
    }

    @Override
    public synchronized void start() {
        try {
            endpoints.forEach(this::listen);
        } catch (RuntimeException error) {
            stop();
            throw error;
        }
        isRunning = true;
    }

    @Override
    public synchronized void stop() {
        isRunning = false;
        loops.forEach(ListenerLoop::stopReceiving);
        loops.forEach(ListenerLoop::close);
        loops.clear();
    }

    @Override
    public boolean isRunning() {
        return isRunning;
    }

    private synchronized void add(Object bean, Method method, TmcListener settings) {
        // A result, such as a future, would be acked before it is there.
        if (method.getParameterCount() != 1 || !PARAMETERS.containsKey(method.getParameterTypes()[0])
                || method.getReturnType() != void.class || settings.concurrency() < 1) {
            throw new IllegalStateException("a @TmcListener returns void, takes one Delivery, String or byte[], and"
                    + " has a concurrency above zero, which " + method + " does not");
        }
        Method invocable = AopUtils.selectInvocableMethod(method, bean.getClass());
        ReflectionUtils.makeAccessible(invocable);
        Endpoint endpoint = new Endpoint(bean, invocable, settings);
        endpoints.add(endpoint);
        if (isRunning) {
            listen(endpoint);
        }
    }

    private void listen(Endpoint endpoint) {
        TmcListener settings = endpoint.settings;
        String topic = resolve(settings.topic());
        String group = resolve(settings.group());
        ConsumerBuilder consumer = client.getObject().consumer(topic, group).prefetch(settings.prefetch())
                .visibility(DurationStyle.detectAndParse(resolve(settings.visibility())));
        Optional.of(resolve(settings.tags())).filter(tags -> !tags.isEmpty()).ifPresent(consumer::tags);
        Optional.of(resolve(settings.filter())).filter(filter -> !filter.isEmpty()).ifPresent(consumer::filter);
        Function<Delivery, Object> argument = PARAMETERS.get(endpoint.method.getParameterTypes()[0]);
        Consumer<Delivery> call =
                delivery -> ReflectionUtils.invokeMethod(endpoint.method, endpoint.bean, argument.apply(delivery));
        String name = topic + "/" + group;
        Consumer<Delivery> handler = call;
        if (settings.inbox()) {
            TmcInbox handled = inbox.getObject();
            handler = delivery -> handled.once(name, delivery.id(), () -> call.accept(delivery));
        }
        loops.add(new ListenerLoop(name, consumer.connect(), handler, settings.concurrency()));
    }

    private String resolve(String text) {
        return environment.resolveRequiredPlaceholders(text);
    }
}
