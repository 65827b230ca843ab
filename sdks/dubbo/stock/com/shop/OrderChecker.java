package com.shop;

import java.util.List;
import tmc.dubbo.CheckResult;

/** Answers from the database. */
public class OrderChecker implements OrderCheck {
    private final OrderBook book;

    public OrderChecker(OrderBook book) {
        this.book = book;
    }

    @Override
    public CheckResult callback(List<String> businessKeys) {
        CheckResult result = new CheckResult();
        for (String event : businessKeys) {
            (book.has(event) ? result.getCommit() : result.getRollback()).add(event);
        }
        return result;
    }
}
