package tmc.dubbo;

import java.util.List;

/** What an application provides, so that TMC can settle transactions whose commit or rollback never came. */
public interface CheckBack {
    /** An exception or null leaves every key unknown, as does leaving a key out of both lists. TMC then asks again. */
    CheckResult callback(List<String> businessKeys);
}
