//! The tables that the fence and the inbox need in your database. `tmc fence schema` and `tmc inbox schema` print them.

/// Statements that end with `;`.
#[derive(Clone, Copy, Debug)]
pub struct Schema {
    pub postgres: &'static str,
    /// MariaDB too.
    pub mysql: &'static str,
}

pub const FENCE: Schema = Schema {
    postgres: r#"CREATE TABLE tmc_fence (
    app text COLLATE "C" NOT NULL,
    stream text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    outcome text NOT NULL CHECK (outcome IN ('commit', 'rollback')),
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (app, stream, id)
);
"#,
    mysql: "CREATE TABLE tmc_fence (
    app VARBINARY(255) NOT NULL,
    stream VARBINARY(255) NOT NULL,
    id VARBINARY(255) NOT NULL,
    outcome VARBINARY(8) NOT NULL CHECK (outcome IN ('commit', 'rollback')),
    created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    PRIMARY KEY (app, stream, id)
) ENGINE=InnoDB;
",
};

pub const INBOX: Schema = Schema {
    postgres: r#"CREATE TABLE tmc_inbox (
    consumer text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer, id)
);
CREATE INDEX tmc_inbox_age ON tmc_inbox (consumer, created_at);
"#,
    mysql: "CREATE TABLE tmc_inbox (
    consumer VARBINARY(255) NOT NULL,
    id VARBINARY(255) NOT NULL,
    created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    PRIMARY KEY (consumer, id),
    INDEX tmc_inbox_age (consumer, created_at)
) ENGINE=InnoDB;
",
};
