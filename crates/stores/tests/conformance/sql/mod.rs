//! The SQL store on real servers, which the tests share. Each test has a database of its own.

mod driver;
mod faults;
mod format;
mod roster;
mod setup;
mod sharding;
mod tls;

use crate::cases::name;
use crate::{Subject, cases, sizes};
use std::sync::{Arc, LazyLock};
use tmc_engine::Store;
use tmc_sql::{Database, Options};
use tmc_stores::sql::{SqlOptions, SqlStore};
use tmc_testbed::{Mysql, OracleStandIn, PgBouncer, Postgres, eventually};
use tokio::sync::{Mutex, MutexGuard};

static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| {
    Postgres::with_settings("default_transaction_isolation = serializable\ntimezone = 'Asia/Kathmandu'")
});
static PGBOUNCER: LazyLock<PgBouncer> = LazyLock::new(|| POSTGRES.add_pgbouncer());
static MYSQL: LazyLock<Mysql> = LazyLock::new(|| Mysql::with_settings("max_allowed_packet = 4M"));
/// With every default that could get in the way.
static MARIADB: LazyLock<Mysql> = LazyLock::new(|| {
    Mysql::mariadb_with_settings(
        "max_allowed_packet = 4M\ncharacter_set_server = latin1\ncollation_server = latin1_swedish_ci\n\
         skip-character-set-client-handshake\ndefault_time_zone = +05:45\nsql_mode = ANSI,EMPTY_STRING_IS_NULL\n\
         autocommit = 0\ntransaction_isolation = SERIALIZABLE\ndefault_storage_engine = MyISAM",
    )
});
static ORACLE: LazyLock<Mutex<String>> = LazyLock::new(|| {
    // The stand-in does not set its isolation level, so it gets a server with the usual one.
    static STAND_IN: LazyLock<(OracleStandIn, Postgres)> = LazyLock::new(|| {
        let postgres = Postgres::start();
        (OracleStandIn::on(&postgres), postgres)
    });
    Mutex::new(std::env::var("TMC_TEST_ORACLE_URL").unwrap_or_else(|_| STAND_IN.0.url()))
});

/// An empty database.
pub struct Source {
    name: String,
    url: String,
    /// For looking behind the store's back.
    database: Database,
    _turn: Option<MutexGuard<'static, String>>,
}

impl Source {
    fn made_by(create: impl FnOnce(&str) -> String) -> Source {
        let name = format!("test{}", fastrand::u64(..));
        let url = create(&name);
        Source { name, database: Database::new(&url, Options::default()).unwrap(), url, _turn: None }
    }

    fn postgres() -> Source {
        Source::made_by(|name| POSTGRES.create_database(name))
    }

    fn pgbouncer() -> Source {
        Source::made_by(|name| {
            POSTGRES.create_database(name);
            PGBOUNCER.url(name)
        })
    }

    fn mysql() -> Source {
        Source::on(&MYSQL)
    }

    fn mariadb() -> Source {
        Source::on(&MARIADB)
    }

    fn on(server: &Mysql) -> Source {
        Source::made_by(|name| server.create_database(name))
    }

    /// There is one schema, so tests take turns, and each drops the tables that the last one made.
    async fn oracle() -> Source {
        let turn = ORACLE.lock().await;
        let source = Source::made_by(|_| turn.clone());
        let store = source.store();
        let schema = store.schema(&store.streams().await.unwrap());
        for definition in schema.split("CREATE ").skip(1).collect::<Vec<_>>().into_iter().rev() {
            if let ["TABLE", name, ..] | ["OR", "REPLACE", "VIEW", name, ..] = Vec::from_iter(definition.split(' '))[..]
            {
                let kind = if definition.starts_with("TABLE") { "TABLE" } else { "VIEW" };
                source.database.execute(format!("DROP {kind} {name}")).await.unwrap();
            }
        }
        Source { _turn: Some(turn), ..source }
    }

    fn store(&self) -> Arc<SqlStore> {
        SqlStore::new(&self.url, SqlOptions::default()).unwrap()
    }

    /// Of the table of `shop/orders` whose name ends so.
    async fn count(&self, table: &str) -> i64 {
        let scope = name("shop", "orders").key();
        let sql = format!("SELECT COUNT(*) FROM tmc_shop_orders_{table} WHERE stream = {scope}");
        self.database.query(sql).await.unwrap()[0].int(0).unwrap()
    }
}

impl Subject for Source {
    async fn open(&mut self) -> Arc<dyn Store> {
        self.store()
    }

    async fn settle(&self) {
        eventually("the journal is empty", async || self.count("journal").await == 0).await;
    }
}

macro_rules! shared_store_conforms {
    ($name:ident, $source:expr $(, $more:ident :: $case:ident)*) => {
        conforms!(
            $name,
            $source,
            roster::members_see_each_other,
            roster::one_of_many_rivals_is_assigned,
            roster::the_configuration_is_kept,
            faults::a_crash_at_any_moment_loses_nothing,
            faults::a_purge_leaves_nothing_behind,
            format::format_1_is_read_and_written,
            driver::values_and_errors_keep_their_kind
            $(, $more::$case)*
        );
    };
}

macro_rules! real_server_conforms {
    ($name:ident, $source:expr) => {
        shared_store_conforms!(
            $name,
            $source,
            setup::nodes_may_start_together,
            setup::a_newer_format_is_refused,
            faults::a_frozen_owner_is_pushed_out,
            faults::an_owner_does_not_write_on_in_a_database_that_has_gone_back,
            faults::writes_wait_for_a_checkpoint_that_is_held_up,
            driver::a_dropped_transaction_is_undone
        );
    };
}

real_server_conforms!(postgres, Source::postgres());
real_server_conforms!(pgbouncer, Source::pgbouncer());
real_server_conforms!(mysql, Source::mysql());
real_server_conforms!(mariadb, Source::mariadb());
shared_store_conforms!(oracle, Source::oracle().await);
