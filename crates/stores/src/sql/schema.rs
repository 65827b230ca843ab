//! The SQL that makes the tables. Every statement can be run again: it then does nothing, or fails as a duplicate.

use super::tables::Tables;
use itertools::Itertools;
use tmc_engine::StreamName;
use tmc_lifecycle::State;
use tmc_sql::Dialect;

/// Each takes the tables from the format before it to its own, starting from none. Nodes may run one at the same time,
/// or die halfway, so every statement can be repeated, and the last sets the version.
pub const MIGRATIONS: [fn(Dialect) -> Vec<String>; 1] = [to_format_1];

pub fn script(dialect: Dialect, streams: &[StreamName]) -> String {
    let mut script = format!("-- TMC's tables for {}, in format {}.\n", dialect.name(), MIGRATIONS.len());
    let mut add = |statements: Vec<String>| script += &format!("\n{};\n", statements.join(";\n"));
    add(MIGRATIONS.iter().flat_map(|migration| migration(dialect)).collect());
    for tables in streams.iter().map(|name| Tables::of(dialect, name)) {
        add([for_stream(&tables), vec![view(&tables)]].concat());
    }
    script
}

fn to_format_1(dialect: Dialect) -> Vec<String> {
    let version = "INTO tmc_cluster (stream, version) VALUES (0, 1)";
    vec![
        table(dialect, "tmc_streams", "stream_key INT!, app_name KEY, stream_name KEY", "stream, stream_key"),
        table(dialect, "tmc_epochs", "task INT!, epoch INT!, checkpointed INT!", "stream, task"),
        table(dialect, "tmc_nodes", "node INT!, beat_at INT!, digest INT!, address KEY, notice BLOB", "stream, node"),
        table(dialect, "tmc_owners", "stream_key INT!, node INT!", "stream, stream_key"),
        table(dialect, "tmc_configuration", "version INT!, content BLOB", "stream"),
        table(dialect, "tmc_cluster", "version INT!, secret KEY", "stream"),
        dialect.pick(
            format!("INSERT {version} ON CONFLICT DO NOTHING"),
            format!("INSERT IGNORE {version}"),
            format!("INSERT {version}"),
        ),
    ]
}

pub fn for_stream(tables: &Tables) -> Vec<String> {
    let Tables { dialect, view, transactions, marks, journal, parts, .. } = tables;
    // Only MySQL is sharded by the column, so elsewhere it would only make the index larger.
    let keyed = |name, columns, key: &str| {
        table(*dialect, name, columns, &format!("{}{key}", dialect.pick("", "stream, ", "")))
    };
    let key_hash = dialect.pick("INT", "INT!", "INT");
    let columns = &format!(
        "seq INT!, prepared_at INT!, expires_from INT, id_hash INT!, key_hash {key_hash}, record_bytes SMALL!, \
         topic_start SMALL!, topic_bytes SMALL!, body_start SMALL!, body_bytes SMALL!, messages SMALL!, \
         state SMALL!, id KEY!, business_key KEY, status BLOB, record BLOB"
    );
    let mut statements = vec![
        keyed(marks, "mark MARK!", "mark"),
        keyed(journal, "part INT!, parts_after INT!, content BLOB", "part"),
        keyed(parts, "kind INT!, owner INT!, part INT!, content BLOB", "kind, owner, part"),
    ];
    let main = keyed(transactions, columns, "seq");
    if *dialect == Dialect::Mysql {
        let keys = "KEY by_id (id_hash),\n  KEY by_key (key_hash, stream, seq),\n  KEY by_expiry (expires_from)";
        statements.push(main.replace("\n)", &format!(",\n  {keys}\n)")));
        return statements;
    }
    statements.push(main);
    for (name, column, rest) in [("id", "id_hash", ""), ("key", "key_hash", ", seq"), ("expiry", "expires_from", "")] {
        let index = format!("{view}_by_{name} ON {transactions} ({column}{rest})");
        statements.push(match (dialect, name) {
            (Dialect::Oracle, _) => format!("CREATE INDEX {index}"),
            (_, "id") => format!("CREATE INDEX IF NOT EXISTS {index}"),
            _ => format!("CREATE INDEX IF NOT EXISTS {index} WHERE {column} IS NOT NULL"),
        });
    }
    if *dialect == Dialect::Postgres {
        statements.extend([
            // A part of the journal stays in its row as it is, and the table's space is soon needed again.
            format!("ALTER TABLE {journal} ALTER content SET STORAGE EXTERNAL"),
            format!("ALTER TABLE {journal} SET (toast_tuple_target = 8160, vacuum_truncate = false)"),
        ]);
        let keeping_up = "autovacuum_vacuum_scale_factor = 0.1, autovacuum_vacuum_cost_limit = 2000";
        statements.extend([transactions, marks].map(|table| format!("ALTER TABLE {table} SET ({keeping_up})")));
    }
    statements
}

/// `columns` has a name and a kind for each, and `!` where it cannot be NULL.
fn table(dialect: Dialect, name: &str, columns: &str, key: &str) -> String {
    let column = |text: &str| {
        let (name, kind) = text.split_once(' ').unwrap_or_default();
        let sql = match kind.trim_end_matches('!') {
            "INT" => dialect.pick("BIGINT", "BIGINT", "NUMBER(19)"),
            "SMALL" => dialect.pick("INTEGER", "INTEGER", "NUMBER(10)"),
            "KEY" => dialect.pick("BYTEA", "VARBINARY(1024)", "RAW(1024)"),
            "MARK" => dialect.pick("BYTEA", "BINARY(24)", "RAW(24)"),
            _ => dialect.pick("BYTEA", "MEDIUMBLOB", "BLOB"),
        };
        format!("  {name} {sql}{},\n", if kind.ends_with('!') { " NOT NULL" } else { "" })
    };
    let columns: String = ["stream INT!"].into_iter().chain(columns.split(", ")).map(column).collect();
    let unless = dialect.pick("IF NOT EXISTS ", "IF NOT EXISTS ", "");
    let engine = dialect.pick("", " ENGINE = InnoDB ROW_FORMAT = DYNAMIC", "");
    format!("CREATE TABLE {unless}{name} (\n{columns}  PRIMARY KEY ({key})\n){engine}")
}

/// For people. The store never reads it.
pub fn view(Tables { dialect, view, transactions, scope, .. }: &Tables) -> String {
    let text = |bytes: &str| match dialect {
        Dialect::Postgres => format!(
            "CASE WHEN getdatabaseencoding() = 'UTF8' AND position(decode('00', 'hex') IN {bytes}) = 0\n    \
             THEN convert_from({bytes}, 'UTF8') ELSE encode({bytes}, 'escape') END"
        ),
        Dialect::Mysql => format!("CONVERT({bytes} USING utf8mb4)"),
        Dialect::Oracle => format!("UTL_RAW.CAST_TO_VARCHAR2({bytes})"),
    };
    let span = |name: &str| match dialect {
        Dialect::Oracle => format!("DBMS_LOB.SUBSTR(record, LEAST({name}_bytes, 2000), {name}_start + 1)"),
        _ => format!("SUBSTR(record, {name}_start + 1, {name}_bytes)"),
    };
    let states = State::ALL.iter().map(|state| format!("WHEN {} THEN '{}'", *state as u8, state.name())).join("\n    ");
    let prepared_at = dialect.pick(
        "to_timestamp(prepared_at / 1000.0)",
        "TIMESTAMPADD(MICROSECOND, prepared_at * 1000, TIMESTAMP '1970-01-01 00:00:00')",
        "TIMESTAMP '1970-01-01 00:00:00' + NUMTODSINTERVAL(prepared_at / 86400000, 'DAY')",
    );
    let columns = [
        "seq".into(),
        format!("{} AS id", text("id")),
        format!("{} AS business_key", text("business_key")),
        format!("CASE state {states} END AS state"),
        format!("{prepared_at} AS prepared_at"),
        "messages".into(),
        format!("{} AS topic", text(&span("topic"))),
        format!("{} AS body", span("body")),
        "id_hash".into(),
        "key_hash".into(),
        "stream".into(),
    ];
    let (security, columns) = (dialect.pick("", "SQL SECURITY INVOKER ", ""), columns.join(",\n  "));
    format!("CREATE OR REPLACE {security}VIEW {view} AS SELECT\n  {columns}\nFROM {transactions} WHERE {scope}")
}
