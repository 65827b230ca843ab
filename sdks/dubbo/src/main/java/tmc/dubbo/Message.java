package tmc.dubbo;

import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;

/** One attempt to send something. A business transaction that is tried again takes a new object. */
public abstract class Message extends ForStream {
    private static final long serialVersionUID = 1L;

    private String id = UUID.randomUUID().toString();
    private String businessKey;
    private String originHost;
    private String orderKey;
    private byte[] payload;
    private String contentType;
    private String tag;
    private Map<String, String> headers = new HashMap<>();
    private long delayMillis;

    /** The transaction's id. It is made with the object, so a prepare that Dubbo retries stays one transaction. */
    public String getId() {
        return id;
    }

    public void setId(String id) {
        this.id = id;
    }

    /** What a check-back asks about. Without one, a lost commit needs an operator. */
    public String getBusinessKey() {
        return businessKey;
    }

    public void setBusinessKey(String businessKey) {
        this.businessKey = businessKey;
    }

    /** For people who trace a transaction. */
    public String getOriginHost() {
        return originHost;
    }

    public void setOriginHost(String originHost) {
        this.originHost = originHost;
    }

    /** Transactions with the same one arrive in the order of their prepares. */
    public String getOrderKey() {
        return orderKey;
    }

    public void setOrderKey(String orderKey) {
        this.orderKey = orderKey;
    }

    /** Null is sent as no bytes. */
    public byte[] getPayload() {
        return payload;
    }

    public void setPayload(byte[] payload) {
        this.payload = payload;
    }

    public String getContentType() {
        return contentType;
    }

    public void setContentType(String contentType) {
        this.contentType = contentType;
    }

    /** For routes' filters. */
    public String getTag() {
        return tag;
    }

    public void setTag(String tag) {
        this.tag = tag;
    }

    public Map<String, String> getHeaders() {
        return headers;
    }

    public void setHeaders(Map<String, String> headers) {
        this.headers = headers;
    }

    /** From the commit to the delivery. It cannot go with an order key. */
    public long getDelayMillis() {
        return delayMillis;
    }

    public void setDelayMillis(long delayMillis) {
        this.delayMillis = delayMillis;
    }

    /** Sets the payload to the text in UTF-8. */
    public void setText(String text) {
        payload = text.getBytes(StandardCharsets.UTF_8);
    }
}
