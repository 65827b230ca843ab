package tmc.client;

import java.time.Duration;
import java.util.function.Consumer;
import tmc.v1.QueueOuterClass.Settle;
import tmc.v1.QueueOuterClass.Settlement;

/** An ack, nack or release of one message. */
final class SettleCall extends Call<Void> {
    static final Settle ACK = Settle.newBuilder().setSettlement(Settlement.SETTLEMENT_ACK).build();
    static final Settle RELEASE = Settle.newBuilder().setSettlement(Settlement.SETTLEMENT_RELEASE).build();

    /** All but the number and the receipts. */
    final Settle how;
    final String receipt;
    private final Consumer<TmcException> onFailure;

    SettleCall(Settle how, Delivery delivery, Duration timeout, Consumer<TmcException> onFailure) {
        super(null, timeout);
        this.how = how;
        this.receipt = delivery.receipt();
        this.onFailure = onFailure;
    }

    @Override
    int bytes() {
        return receipt.length() + how.getSerializedSize();
    }

    @Override
    void end(TmcException why) {
        super.end(why);
        if (why != null) {
            onFailure.accept(why.unknownIf(mayHaveHappened));
        }
    }
}
