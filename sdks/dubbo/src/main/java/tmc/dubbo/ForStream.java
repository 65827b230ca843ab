package tmc.dubbo;

import java.io.Serializable;

/** Something that is meant for one stream of one application. */
public abstract class ForStream implements Serializable {
    private static final long serialVersionUID = 1L;

    private String application;
    private String stream;

    ForStream() {
    }

    ForStream(String application, String stream) {
        this.application = application;
        this.stream = stream;
    }

    /** Null stands for the key's application. */
    public String getApplication() {
        return application;
    }

    public void setApplication(String application) {
        this.application = application;
    }

    /** Null stands for the application's only stream. */
    public String getStream() {
        return stream;
    }

    public void setStream(String stream) {
        this.stream = stream;
    }
}
