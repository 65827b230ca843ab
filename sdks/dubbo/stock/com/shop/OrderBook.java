package com.shop;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Semaphore;

/** Stands for the shop's database, with a file for each event. An order's name says what goes wrong with it. */
public class OrderBook {
    private final Path folder = Path.of(System.getProperty("shop.book", "book"));

    /** Returns whether the event was recorded. */
    public boolean add(String event) {
        hangIf(event, "hangs-before");
        if (event.contains("declined")) {
            return false;
        }
        try {
            Files.createFile(Files.createDirectories(folder).resolve(event));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        hangIf(event, "hangs-after");
        return true;
    }

    public boolean has(String event) {
        return Files.exists(folder.resolve(event));
    }

    private static void hangIf(String event, String mark) {
        if (event.contains(mark)) {
            System.out.println("hanging " + event);
            new Semaphore(0).acquireUninterruptibly();
        }
    }
}
