package tmc.dubbo;

/** TMC refused a call, and repeating it at once will not help. */
public class TmcException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    private String code;
    private String state;

    public TmcException(String message, String code, String state) {
        super(message);
        this.code = code;
        this.state = state;
    }

    /** A stable name, such as {@code already_committed}. */
    public String getCode() {
        return code;
    }

    /** The transaction's state if that is why the call was refused, and otherwise null. */
    public String getState() {
        return state;
    }
}
