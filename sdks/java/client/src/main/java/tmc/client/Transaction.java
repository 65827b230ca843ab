package tmc.client;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import tmc.v1.TransactionsOuterClass.NewTransaction;

/** Messages that share one outcome. It is immutable: each method gives a changed copy. */
public final class Transaction {
    private final NewTransaction proto;

    private Transaction(NewTransaction.Builder builder) {
        proto = builder.build();
    }

    public static Transaction of(Message... messages) {
        return of(Arrays.asList(messages));
    }

    public static Transaction of(List<Message> messages) {
        NewTransaction.Builder builder = NewTransaction.newBuilder();
        for (Message message : messages) {
            builder.addMessages(message.proto());
        }
        return new Transaction(builder);
    }

    /** Your name for the business event, for look-ups and check-backs. */
    public Transaction businessKey(String businessKey) {
        return new Transaction(proto.toBuilder().setBusinessKey(businessKey));
    }

    /** Transactions with the same one arrive in the order they were prepared. */
    public Transaction orderKey(String orderKey) {
        return new Transaction(proto.toBuilder().setOrderKey(orderKey));
    }

    /** When the first check-back is due, in place of the stream's {@code check.after}. */
    public Transaction checkAfter(Duration after) {
        return new Transaction(proto.toBuilder().setCheckAfter(Wire.text(after)));
    }

    /** Promises that the business transaction writes its row to the fence database of this name. */
    public Transaction fence(String fence) {
        return new Transaction(proto.toBuilder().setFence(fence));
    }

    /** The SDK makes one if you give none. A retried business transaction takes a new one. */
    public Transaction id(String id) {
        return new Transaction(proto.toBuilder().setId(id));
    }

    NewTransaction proto() {
        return proto;
    }
}
