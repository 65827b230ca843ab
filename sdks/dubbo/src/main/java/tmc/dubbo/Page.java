package tmc.dubbo;

import java.io.Serializable;
import java.util.List;

/** Part of a listing. */
public class Page implements Serializable {
    private static final long serialVersionUID = 1L;

    private List<Transaction> transactions;
    private String next;

    public List<Transaction> getTransactions() {
        return transactions;
    }

    /** Null on the last page. */
    public String getNext() {
        return next;
    }
}
