package tmc.dubbo;

/** What an operator's call applies to, and who makes it. */
public class Operation extends ForStream {
    private static final long serialVersionUID = 1L;

    private String id;
    private String by;
    private String reason;
    private String message;
    private String route;
    private boolean force;

    public Operation() {
    }

    public Operation(String application, String stream, String id) {
        super(application, stream);
        this.id = id;
    }

    /** The transaction's id. */
    public String getId() {
        return id;
    }

    public void setId(String id) {
        this.id = id;
    }

    /** The operator's name, for the timeline. Defaults to the key's holder. */
    public String getBy() {
        return by;
    }

    public void setBy(String by) {
        this.by = by;
    }

    public String getReason() {
        return reason;
    }

    public void setReason(String reason) {
        this.reason = reason;
    }

    /** A message's id, to act on that one alone. */
    public String getMessage() {
        return message;
    }

    public void setMessage(String message) {
        this.message = message;
    }

    /** A route or group, to act on that one alone. */
    public String getRoute() {
        return route;
    }

    public void setRoute(String route) {
        this.route = route;
    }

    /** Lets a delete remove a transaction that is unfinished. */
    public boolean isForce() {
        return force;
    }

    public void setForce(boolean force) {
        this.force = force;
    }
}
