package tmc.tests;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.PostPersist;
import jakarta.persistence.Table;
import jakarta.persistence.Transient;

/** A row of the table "payments", for JPA. */
@Entity
@Table(name = "payments")
public class Payment {
    @Id
    private String name;
    @Transient
    private Runnable onWritten;

    protected Payment() {
    }

    Payment(String name, Runnable onWritten) {
        this.name = name;
        this.onWritten = onWritten;
    }

    @PostPersist
    void written() {
        onWritten.run();
    }
}
