package tmc.dubbo;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;

/** A check-back's answer. */
public class CheckResult implements Serializable {
    private static final long serialVersionUID = 1L;

    private List<String> commit = new ArrayList<>();
    private List<String> rollback = new ArrayList<>();

    /** The business keys whose transactions have committed. */
    public List<String> getCommit() {
        return commit;
    }

    public void setCommit(List<String> commit) {
        this.commit = commit;
    }

    /** Those whose transactions have not. */
    public List<String> getRollback() {
        return rollback;
    }

    public void setRollback(List<String> rollback) {
        this.rollback = rollback;
    }
}
