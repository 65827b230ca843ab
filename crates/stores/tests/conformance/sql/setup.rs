use super::roster::node;
use super::{MARIADB, MYSQL, POSTGRES, Source};
use crate::Subject;
use crate::cases::{acquire, load, name, until_forgotten};
use crate::model::{Kept, Model};
use futures_util::future::join_all;
use std::sync::Arc;
use tmc_engine::store::{Key, StoreError};
use tmc_engine::{NodeId, Roster, Store};
use tmc_lifecycle::Time;
use tmc_stores::sql::{SqlOptions, SqlStore};
use tmc_testbed::Mysql;

#[track_caller]
pub fn assert_unusable<T>(result: Result<T, StoreError>, cause: &str) {
    let error = result.err();
    assert!(matches!(&error, Some(StoreError::Unusable(why)) if why.contains(cause)), "{error:?} lacks {cause:?}");
}

pub async fn nodes_may_start_together(source: Source) {
    let streams = [name("shop", "orders"), name("shop", "Ärger mit \"Namen\"; --")];
    let start = async |id| {
        let store = source.store();
        for stream in &streams {
            store.acquire(stream).await.unwrap();
        }
        store.beat(&node(id, b"")).await.unwrap().secret
    };
    let secrets = join_all((1..=6).map(start)).await;
    assert!(secrets.iter().all(|secret| *secret == secrets[0]));
    assert_eq!(source.store().streams().await.unwrap(), streams);
}

pub async fn a_newer_format_is_refused(source: Source) {
    source.store().check().await.unwrap();
    source.database.execute("UPDATE tmc_cluster SET version = 2 WHERE stream = 0").await.unwrap();
    assert_unusable(source.store().acquire(&name("shop", "orders")).await, "format 2");
    assert_unusable(source.store().beat(&node(1, b"")).await, "format 2");
}

/// Uses every kind of statement that the store has.
pub async fn exercise(store: Arc<SqlStore>, source: &Source) {
    for notice in ["", "changed"] {
        store.beat(&node(1, notice.as_bytes())).await.unwrap();
    }
    assert_eq!(store.assign(&name("shop", "orders"), None, Some(NodeId(1))).await, Ok(true));
    store.leave(NodeId(1)).await.unwrap();
    let store: Arc<dyn Store> = store;
    let (tenure, mut model, mut random) = (acquire(&store).await, Model::default(), fastrand::Rng::with_seed(3));
    for _ in 0..2 {
        (0..50).for_each(|_| crate::cases::change_something(&mut model, &mut random));
        tenure.write(model.take_batch()).await.unwrap();
        source.settle().await;
        for _ in 0..5 {
            crate::cases::compare(&model, &tenure, &mut random).await;
        }
    }
    let large = Kept { record: vec![1; 3 << 19], status: vec![2; 50_000], ..Kept::new("large") };
    tenure.write(model.put(1000, Kept { expires_from: Some(Time(1)), ..large }).take_batch()).await.unwrap();
    source.settle().await;
    assert!(load(&tenure, Key::Id("large")).await == model.transactions[&1000].loaded());
    tenure.purge(Time(1)).await.unwrap();
    until_forgotten(&tenure, 1000).await;
    assert_eq!(store.streams().await.unwrap(), [name("shop", "orders")]);
}

async fn the_printed_schema_serves(source: Source, url: &str, run_as_admin: impl Fn(&str)) {
    let open = |create_tables| SqlStore::new(url, SqlOptions { create_tables, ..SqlOptions::default() }).unwrap();
    let stream = name("shop", "orders");
    for streams in [&[], std::slice::from_ref(&stream)] {
        for create_tables in [false, true] {
            assert_unusable(open(create_tables).acquire(&stream).await, "`tmc store schema`");
        }
        run_as_admin(&open(false).schema(streams));
    }
    exercise(open(true), &source).await;
    run_as_admin(&open(false).schema(std::slice::from_ref(&stream)));
    assert_eq!(open(false).streams().await.unwrap(), [stream]);
}

#[tokio::test]
async fn on_postgres_the_printed_schema_serves_a_user_who_cannot_make_tables() {
    let source = Source::postgres();
    let (name, url) = (source.name.clone(), source.url.replace("//postgres@", &format!("//{}@", source.name)));
    let grant = "ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES";
    POSTGRES
        .query(&name, &format!("CREATE USER {name}; REVOKE CREATE ON SCHEMA public FROM PUBLIC; {grant} TO {name}"));
    the_printed_schema_serves(source, &url, |sql| drop(POSTGRES.query(&name, sql))).await;
}

#[tokio::test]
async fn on_mysql_the_printed_schema_serves_a_user_who_cannot_make_tables() {
    for server in [&*MYSQL, &*MARIADB] {
        let source = Source::on(server);
        let (name, url) = (source.name.clone(), source.url.replace("//root@", &format!("//{}:p%40ss@", source.name)));
        let (user, rights) = (format!("{name}@localhost"), "SELECT, INSERT, UPDATE, DELETE");
        server.query(&name, &format!("CREATE USER {user} IDENTIFIED BY 'p@ss'; GRANT {rights} ON {name}.* TO {user}"));
        assert_unusable(
            SqlStore::new(&url.replace("p%40ss", "wrong"), SqlOptions::default()).unwrap().check().await,
            "denied",
        );
        the_printed_schema_serves(source, &url, |sql| drop(server.query(&name, sql))).await;
    }
}

#[tokio::test]
async fn a_missing_database_needs_a_person() {
    for url in [POSTGRES.url("absent"), MYSQL.url("absent")] {
        assert_unusable(SqlStore::new(&url, SqlOptions::default()).unwrap().check().await, "absent");
    }
}

async fn assert_needs_opting_in(source: &Source, setting: &str) {
    assert_unusable(source.store().acquire(&name("shop", "orders")).await, setting);
    assert_unusable(source.store().check().await, "allow_unsynced_commits");
    let options = SqlOptions { allow_unsynced_commits: true, ..SqlOptions::default() };
    SqlStore::new(&source.url, options).unwrap().check().await.unwrap();
}

#[tokio::test]
async fn unsynced_commits_are_refused_unless_allowed() {
    let source = Source::postgres();
    POSTGRES.query(&source.name, &format!("ALTER DATABASE {} SET synchronous_commit = off", source.name));
    assert_needs_opting_in(&source, "synchronous_commit").await;

    let server = Mysql::mariadb_with_settings("log_bin\nsync_binlog = 0\ninnodb_flush_log_at_trx_commit = 2");
    let source = Source::on(&server);
    for setting in ["innodb_flush_log_at_trx_commit", "sync_binlog"] {
        assert_needs_opting_in(&source, setting).await;
        server.query("mysql", &format!("SET GLOBAL {setting} = 1"));
    }
    source.store().check().await.unwrap();
}
