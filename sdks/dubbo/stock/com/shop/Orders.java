package com.shop;

import tmc.dubbo.KafkaMessage;
import tmc.dubbo.Message;
import tmc.dubbo.MessageService;
import tmc.dubbo.RabbitMessage;

/** Records what happens to orders, and announces exactly what it has recorded. */
public class Orders {
    private final MessageService tmc;
    private final OrderBook book;

    public Orders(MessageService tmc, OrderBook book) {
        this.tmc = tmc;
        this.book = book;
    }

    public void pay(String order) {
        record("paid:" + order, new KafkaMessage("orders.paid", order));
    }

    public void ship(String order) {
        record("shipped:" + order, new RabbitMessage("warehouse", "order.shipped"));
    }

    private void record(String event, Message message) {
        message.setBusinessKey(event);
        message.setText(event);
        String id = tmc.prepare(message);
        // After an exception here, nobody knows whether the database committed. The check-back finds out.
        if (book.add(event)) {
            tmc.commit(null, "orders", id);
        } else {
            tmc.rollback(null, "orders", id);
        }
    }
}
