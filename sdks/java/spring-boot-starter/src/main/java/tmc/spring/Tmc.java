package tmc.spring;

import tmc.client.Message;
import tmc.client.Producer;
import tmc.client.Transaction;
import tmc.client.jdbc.FencedProducer;

/** Sends messages as part of the current Spring transaction. */
public class Tmc implements AutoCloseable {
    private final FencedProducer producer;

    /** Declare more beans like this for more streams or databases. It closes the producer. */
    public Tmc(FencedProducer producer) {
        this.producer = producer;
        CurrentTransaction.FENCES.add(producer);
    }

    /** The body is sent as UTF-8. */
    public String send(String topic, String body) {
        return send(Message.of(topic, body));
    }

    public String send(String topic, byte[] body) {
        return send(Message.of(topic, body));
    }

    public String send(Message message) {
        return send(Transaction.of(message));
    }

    /**
     * Sends the messages if, and only if, the work around this call commits. If it throws, the transaction cannot
     * commit, even if the exception is caught.
     *
     * @return the id that TMC knows the messages by
     * @throws IllegalTransactionStateException outside a transaction on the fence's database
     */
    public String send(Transaction messages) {
        return CurrentTransaction.on(producer.dataSource(), "tmc.send").send(producer, messages);
    }

    /** Sends at once, whatever becomes of any transaction. */
    public String sendNow(Message message) {
        return producer().send(Transaction.of(message));
    }

    /** For all other calls, such as an ack by message id. None of them joins a Spring transaction. */
    public Producer producer() {
        return producer.producer();
    }

    @Override
    public void close() {
        CurrentTransaction.FENCES.remove(producer);
        producer.close();
    }
}
