package checks;

import com.alibaba.com.caucho.hessian.io.Hessian2Input;
import com.alibaba.com.caucho.hessian.io.Hessian2Output;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Date;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Scanner;
import java.util.TreeMap;
import tmc.dubbo.KafkaMessage;

/**
 * Dubbo's own Hessian. For {@code write NAME} it prints a sample in hex, for {@code read NAME HEX} whether that is the
 * sample, and for {@code copy - HEX} what it reads, written again.
 */
public final class Codec {
    private Codec() {
    }

    private static Object sample(String name) {
        List<Object> shared = new ArrayList<>(List.of("twice"));
        return switch (name) {
            case "text" -> "订单已支付 😀 é \0 𠮷";
            case "long-text" -> "a" + "😀".repeat(40_000) + "中".repeat(40_000);
            case "binary" -> "0123456789".repeat(10_000).getBytes();
            case "numbers" -> new ArrayList<>(List.of(-17, 2048, Integer.MIN_VALUE, -9L, 1L << 40, 0.0, -0.25, 1e300));
            case "dates" -> new ArrayList<>(List.of(new Date(-60_000), new Date(1_700_000_000_123L)));
            case "map" -> new TreeMap<>(Map.of("键", true, "😀", false));
            case "typed" -> new ArrayList<>(List.of(new LinkedList<>(List.of(1)), new LinkedList<>(List.of(2))));
            case "shared" -> new ArrayList<>(List.of(new HashMap<>(), shared, shared));
            case "array" -> new String[] {"a", null};
            case "message" -> new KafkaMessage("主题", "😀");
            case "exception" -> new IllegalStateException("外", new IOException("内 😀"));
            default -> throw new IllegalArgumentException(name);
        };
    }

    private static String write(Object value) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        Hessian2Output out = new Hessian2Output(bytes);
        out.writeObject(value);
        out.flush();
        return HexFormat.of().formatHex(bytes.toByteArray());
    }

    private static Object read(String hex) throws IOException {
        return new Hessian2Input(new ByteArrayInputStream(HexFormat.of().parseHex(hex))).readObject();
    }

    public static void main(String[] arguments) throws IOException {
        Scanner input = new Scanner(System.in);
        while (input.hasNextLine()) {
            String[] words = input.nextLine().split(" ");
            String answer = switch (words[0]) {
                case "write" -> write(sample(words[1]));
                case "read" -> String.valueOf(Objects.deepEquals(sample(words[1]), read(words[2])));
                default -> write(read(words[2]));
            };
            System.out.println(answer);
        }
    }
}
