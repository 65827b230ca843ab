package checks;

import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.HashMap;
import java.util.Map;
import org.apache.dubbo.common.utils.NetUtils;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.SslConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import tmc.dubbo.MessageService;

/** References and services, configured in code. */
public final class Wiring {
    private static final Map<Integer, ProtocolConfig> PORTS = new HashMap<>();
    private static final Map<String, RegistryConfig> REGISTRIES = new HashMap<>();

    static {
        System.setProperty("dubbo.application.name", "checks");
        // Where there is only loopback, Dubbo searches for its own address again and again, which spoils a benchmark.
        try {
            Field found = NetUtils.class.getDeclaredField("LOCAL_ADDRESS");
            found.setAccessible(true);
            found.set(null, InetAddress.getLoopbackAddress());
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
        String certificates = System.getProperty("certificates");
        if (certificates != null) {
            SslConfig ssl = new SslConfig();
            ssl.setClientTrustCertCollectionPath(certificates + "/ca.pem");
            ssl.setClientKeyCertChainPath(certificates + "/client.pem");
            ssl.setClientPrivateKeyPath(certificates + "/client.key");
            DubboBootstrap.getInstance().ssl(ssl);
        }
    }

    private Wiring() {
    }

    /** To the message service at a URL. The key may be null. */
    public static <T> ReferenceConfig<T> reference(String url, String key) {
        ReferenceConfig<T> reference = new ReferenceConfig<>();
        reference.setInterface(MessageService.class.getName());
        reference.setUrl(url);
        reference.setTimeout(30_000);
        reference.setParameters(new HashMap<>(key == null ? Map.of() : Map.of("token", key)));
        return reference;
    }

    /** The registry may be {@code N/A}. */
    public static <T> ServiceConfig<T> service(Class<T> type, T provider, String protocol, int port, String registry) {
        ServiceConfig<T> service = new ServiceConfig<>();
        service.setInterface(type);
        service.setRef(provider);
        service.setProtocol(PORTS.computeIfAbsent(port, unused -> new ProtocolConfig(protocol, port)));
        service.setRegistry(REGISTRIES.computeIfAbsent(registry, Wiring::registry));
        return service;
    }

    public static ProtocolConfig protocolAt(int port) {
        return PORTS.get(port);
    }

    private static RegistryConfig registry(String address) {
        RegistryConfig registry = new RegistryConfig(address);
        registry.setTimeout(60_000);
        return registry;
    }
}
