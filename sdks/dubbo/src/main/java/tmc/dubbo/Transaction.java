package tmc.dubbo;

import java.io.Serializable;
import java.util.List;

/** A transaction as TMC has it. */
public class Transaction implements Serializable {
    private static final long serialVersionUID = 1L;

    private String id;
    private String stream;
    private String state;
    private boolean conflict;
    private String businessKey;
    private String originHost;
    private String preparedAt;
    private String decider;
    private String releasedAs;
    private List<StoredMessage> messages;

    public String getId() {
        return id;
    }

    public String getStream() {
        return stream;
    }

    /** One of prepared, in_doubt, committed, dead, delivered, rolled_back and discarded. */
    public String getState() {
        return state;
    }

    /** Whether the producer has contradicted a decision that was made for it, and nobody has settled that. */
    public boolean isConflict() {
        return conflict;
    }

    public String getBusinessKey() {
        return businessKey;
    }

    public String getOriginHost() {
        return originHost;
    }

    /** In RFC 3339. */
    public String getPreparedAt() {
        return preparedAt;
    }

    /** One of producer, check_back and operator, or null while it is undecided. */
    public String getDecider() {
        return decider;
    }

    /** The transaction that carries the messages, once a conflict is released. */
    public String getReleasedAs() {
        return releasedAs;
    }

    public List<StoredMessage> getMessages() {
        return messages;
    }
}
