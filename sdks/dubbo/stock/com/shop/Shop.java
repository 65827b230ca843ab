package com.shop;

import java.util.Scanner;
import org.apache.dubbo.rpc.RpcException;
import org.springframework.context.support.FileSystemXmlApplicationContext;

/** Starts from shop.xml in the current folder, and pays and ships each order that its input names. */
public final class Shop {
    private Shop() {
    }

    public static void main(String[] arguments) {
        Orders orders = new FileSystemXmlApplicationContext("shop.xml").getBean(Orders.class);
        System.out.println("ready");
        Scanner input = new Scanner(System.in);
        while (input.hasNextLine()) {
            String order = input.nextLine();
            start(order, () -> orders.pay(order));
            start(order, () -> orders.ship(order));
        }
        System.exit(0);
    }

    private static void start(String order, Runnable step) {
        new Thread(() -> {
            try {
                step.run();
                System.out.println("done " + order);
            } catch (RpcException error) {
                error.printStackTrace();
                System.out.println("unavailable " + order);
            } catch (RuntimeException error) {
                System.out.println("refused " + error);
            }
        }).start();
    }
}
