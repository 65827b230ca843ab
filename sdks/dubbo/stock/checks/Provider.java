package checks;

import com.shop.OrderCheck;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import org.apache.dubbo.config.ServiceConfig;
import tmc.dubbo.CheckResult;

/**
 * For each line {@code PROTOCOL PORT REGISTRY VERSION} it provides a check-back in each of some groups. Those in
 * {@code plain} and {@code guarded} answer what the key says, and {@code guarded} demands a token.
 */
public final class Provider {
    private static final Map<String, OrderCheck> GROUPS = Map.of(
        "plain", Provider::asTheKeySays,
        "guarded", Provider::asTheKeySays,
        "null", keys -> null,
        "throws", keys -> {
            throw new IllegalStateException("数据库 is down 😀", new Error("and has a cause"));
        });

    private Provider() {
    }

    /** The keys with {@code together} are known only when one call asks about several of them. */
    private static CheckResult asTheKeySays(List<String> keys) {
        CheckResult result = new CheckResult();
        boolean isBatch = keys.stream().filter(key -> key.contains("together")).count() > 1;
        for (String key : keys) {
            if (key.contains("commit") && (isBatch || !key.contains("together"))) {
                result.getCommit().add(key);
            }
            if (key.contains("rollback")) {
                result.getRollback().add(key);
            }
        }
        result.getCommit().add("never asked");
        return result;
    }

    public static void main(String[] arguments) {
        Scanner input = new Scanner(System.in);
        while (input.hasNextLine()) {
            String[] words = input.nextLine().split(" ");
            int port = Integer.parseInt(words[1]);
            GROUPS.forEach((group, check) -> {
                ServiceConfig<OrderCheck> service = Wiring.service(OrderCheck.class, check, words[0], port, words[2]);
                service.setGroup(group);
                service.setVersion(words[3]);
                service.setToken(group.equals("guarded") ? "hush-hush" : null);
                service.export();
            });
            System.out.println("ready");
        }
        System.exit(0);
    }
}
