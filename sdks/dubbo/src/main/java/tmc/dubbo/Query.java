package tmc.dubbo;

/** Which transactions to list. A null condition takes all. */
public class Query extends ForStream {
    private static final long serialVersionUID = 1L;

    private String state;
    private String businessKey;
    private String topic;
    private Boolean conflict;
    private Integer limit;
    private String cursor;

    public String getState() {
        return state;
    }

    public void setState(String state) {
        this.state = state;
    }

    public String getBusinessKey() {
        return businessKey;
    }

    public void setBusinessKey(String businessKey) {
        this.businessKey = businessKey;
    }

    /** One of the stream's own topics. */
    public String getTopic() {
        return topic;
    }

    public void setTopic(String topic) {
        this.topic = topic;
    }

    /** Whether a conflict is open. */
    public Boolean getConflict() {
        return conflict;
    }

    public void setConflict(Boolean conflict) {
        this.conflict = conflict;
    }

    /** At most 1,000. */
    public Integer getLimit() {
        return limit;
    }

    public void setLimit(Integer limit) {
        this.limit = limit;
    }

    /** The {@link Page#getNext() next} of the page before. */
    public String getCursor() {
        return cursor;
    }

    public void setCursor(String cursor) {
        this.cursor = cursor;
    }
}
