//! What a proxy that shards MySQL by the column `stream` needs, held against the server's own log.

use super::Source;
use super::setup::exercise;
use crate::cases::name;
use std::collections::{BTreeSet, HashMap};
use tmc_testbed::Mysql;

/// The values of `stream` that a statement names: for each table that it reads, or the first row that it inserts.
fn streams_of(sql: &str) -> Vec<&str> {
    if let Some((start, rows)) = sql.split_once(" VALUES (") {
        assert!(start.contains(" (stream, "), "{sql}");
        return rows.split(',').take(1).collect();
    }
    let values = Vec::from_iter(sql.split(" WHERE stream = ").skip(1).filter_map(|rest| rest.split(' ').next()));
    assert!(values.len() == sql.matches(" tmc_").count() && !sql.starts_with("INSERT"), "{sql}");
    values
}

#[tokio::test]
async fn every_statement_and_transaction_keeps_to_one_stream() {
    let server = Mysql::mariadb_with_settings("general_log = 1\nlog_output = TABLE");
    let source = Source::on(&server);
    exercise(source.store(), &source).await;
    let columns = "thread_id, CAST(LEFT(argument, 20000) AS BINARY)";
    let log = format!("SELECT {columns} FROM mysql.general_log WHERE command_type IN ('Query', 'Execute')");
    let log = source.database.query(log).await;
    let (mut open, mut seen, mut verbs) = (HashMap::<i64, BTreeSet<String>>::new(), BTreeSet::new(), BTreeSet::new());
    for row in log.unwrap() {
        let (session, sql) = (row.int(0).unwrap(), String::from_utf8_lossy(&row.bytes(1).unwrap()).into_owned());
        for banned in ["GET_LOCK", "SKIP LOCKED", "SHARE", "FOREIGN KEY", " JOIN ", "IN (SELECT"] {
            assert!(!sql.contains(banned), "{sql}");
        }
        match sql.trim_start_matches('(').split(' ').next().unwrap() {
            "BEGIN" => _ = open.insert(session, BTreeSet::new()),
            "COMMIT" | "ROLLBACK" => assert_eq!(open.remove(&session).unwrap().len(), 1),
            "CREATE" if sql.starts_with("CREATE TABLE") => assert!(sql.contains("PRIMARY KEY (stream"), "{sql}"),
            verb @ ("SELECT" | "INSERT" | "UPDATE" | "DELETE") if sql.contains(" tmc_") => {
                let streams = streams_of(&sql).into_iter().map(String::from);
                open.entry(session).and_modify(|so_far| so_far.extend(streams.clone()));
                seen.extend(streams);
                verbs.insert(verb.to_owned());
            }
            _ => {}
        }
    }
    assert_eq!(seen, ["0".into(), name("shop", "orders").key().to_string()].into());
    assert_eq!(verbs.len(), 4);
}
