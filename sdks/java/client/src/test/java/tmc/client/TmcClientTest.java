package tmc.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Addresses and keys. */
class TmcClientTest {
    @Test
    void addressesWorkAsPeopleTypeThem() {
        assertEquals(List.of("a:1", "b:7400", "[::1]:3"),
                TmcClient.of(" HTTP://a:1/, b ,,[::1]:3,a:1\r\n").addresses());
        assertEquals(List.of("a:1", "b:2", "c:3"), TmcClient.of(List.of("a:1,b:2", "c:3")).addresses());
    }

    @ParameterizedTest
    @ValueSource(strings = {",", ":1", "ftp://a:1", "me:hunter2@a:1", "a:1/hunter2", "a:hunter2", "a:99999", "a b"})
    void aBadAddressIsRefusedWithoutBeingQuoted(String typed) {
        assertFalse(assertThrows(IllegalArgumentException.class, () -> TmcClient.of(typed)).toString()
                .contains("hunter2"));
    }

    @Test
    void aBadKeyIsRefusedWithoutBeingQuoted() {
        assertFalse(assertThrows(IllegalArgumentException.class, () -> TmcClient.of("a").key("hunter2\nx")).toString()
                .contains("hunter2"));
    }
}
