//! What the store and the fence expect of `tmc-sql`.

use super::Source;
use std::time::Duration;
use tmc_sql::{Database, Dialect, ErrorKind, Options, Row, Statement, Value};

async fn make_table(database: &Database) {
    let [int, bytes, text] = database.dialect().pick(
        ["BIGINT", "BYTEA", "TEXT"],
        ["BIGINT", "VARBINARY(10)", "VARCHAR(10) CHARACTER SET latin1"],
        ["NUMBER(19)", "RAW(10)", "VARCHAR2(10)"],
    );
    let engine = database.dialect().pick("", "ENGINE = InnoDB", "");
    let sql = format!("CREATE TABLE things (id {int} PRIMARY KEY, n {int}, b {bytes}, t {text}) {engine}");
    database.execute(sql).await.unwrap();
}

fn insert(id: i64) -> Statement {
    Statement::new("INSERT INTO things (id) VALUES (?)").bind(id)
}

pub async fn values_and_errors_keep_their_kind(Source { database, _turn, .. }: Source) {
    let kind = async |statement: Statement| database.query(statement).await.unwrap_err().kind;
    let _ = database.execute("DROP TABLE things").await;
    assert_eq!(kind("SELECT id FROM things".into()).await, ErrorKind::MissingTable);
    make_table(&database).await;
    let rows = [
        [1.into(), i64::MIN.into(), b"\0\xff'".to_vec().into(), "ä?'".into()],
        [2.into(), Value::Int(None), Value::Bytes(None), Value::Text(None)],
    ];
    database.run(&database.dialect().insert("things", ["id", "n", "b", "t"], rows.clone())).await.unwrap();
    let select = "SELECT id, n, b, t FROM things";
    for statement in
        [format!("{select} ORDER BY id").into(), Statement::new(format!("{select} WHERE id > ? ORDER BY id")).bind(0)]
    {
        assert_eq!(database.query(statement).await.unwrap(), rows.clone().map(|row| Row(row.into())));
    }
    assert_eq!(database.execute(Statement::new("UPDATE things SET n = n WHERE id = ?").bind("2")).await, Ok(1));
    assert_eq!(kind(insert(1)).await, ErrorKind::Duplicate);
    assert_eq!(kind("SELECT nothing FROM things".into()).await, ErrorKind::Refused);
}

pub async fn a_dropped_transaction_is_undone(source: Source) {
    let options = Options { connections: 1, lock_timeout: Duration::from_millis(10), ..Options::default() };
    let database = source.database.with_options(options.clone());
    make_table(&database).await;
    let mut open = source.database.begin();
    open.execute(insert(1)).await.unwrap();
    assert_eq!(database.execute(insert(1)).await.unwrap_err().kind, ErrorKind::LockTimeout);
    drop(open);
    source.database.execute(insert(1)).await.unwrap();

    // Nothing before an error is committed, and a commit after one does not pass for a success.
    let mut failing = database.begin();
    failing.execute(insert(2)).await.unwrap();
    assert_eq!(failing.commit_after(&[insert(3), insert(1)]).await.unwrap_err().kind, ErrorKind::Duplicate);
    let mut failed = database.begin();
    assert!(failed.run(&[insert(4), insert(1)]).await.is_err());
    let is_kept = failed.commit().await.is_ok();
    assert_eq!(is_kept, database.dialect() == Dialect::Mysql);
    assert_eq!(database.query("SELECT id FROM things").await.unwrap().len(), 1 + usize::from(is_kept));

    // The answer to a call that timed out does not reach the next one.
    let hasty = database.with_options(Options { call_timeout: Duration::from_secs(1), ..options });
    let sleep = database.dialect().pick("SELECT pg_sleep(2)", "SELECT SLEEP(2)", "");
    assert_eq!(hasty.query(sleep).await.unwrap_err().kind, ErrorKind::Timeout);
    assert_eq!(hasty.query("SELECT 7").await.unwrap()[0].int(0), Ok(7));
}
