//! What the database says of a table's columns, and how to read each in SQL.

use crate::databases::{either, refusal};
use tmc_sql::{Database, Dialect, Error, Row, Statement};

/// The name as written comes first, and then as PostgreSQL folds it.
const POSTGRES_COLUMNS: &str = "SELECT attname::text, format_type(atttypid, NULL), attnotnull,
        coalesce((SELECT seqcache FROM pg_sequence
            WHERE seqrelid = pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass), 0),
        attrelid::regclass::text,
        EXISTS (SELECT FROM pg_index
            WHERE indrelid = attrelid AND indisunique AND indnkeyatts = 1 AND indkey[0] = attnum AND indpred IS NULL)
    FROM pg_attribute
    WHERE attrelid = coalesce(to_regclass(?::text), to_regclass(?::text)) AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum";

pub struct Columns {
    /// Quoted.
    pub table: String,
    all: Vec<Column>,
}

#[derive(Clone)]
pub struct Column {
    dialect: Dialect,
    pub name: String,
    kind: String,
    is_required: bool,
    is_unique: bool,
    /// How many numbers each connection takes at a time, if the database counts this column up. Otherwise 0.
    counter_step: i64,
}

fn quoted(dialect: Dialect, name: &str) -> String {
    let quote = either(dialect, "\"", "`");
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

/// A MyISAM table shows rows whose transaction is still open, and keeps them when it rolls back.
async fn require_transactions(database: &Database, table: &str) -> Result<(), Error> {
    let (schema, table) = table.split_once('.').unwrap_or(("", table));
    let sql = "SELECT engine FROM information_schema.tables \
        WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ? AND engine <> 'InnoDB'";
    match database.query(Statement::new(sql).bind(schema).bind(table)).await?.first() {
        Some(row) => Err(refusal(format!("the table is {}, and only InnoDB undoes what rolls back", row.text(0)?))),
        None => Ok(()),
    }
}

impl Columns {
    pub async fn of(database: &Database, table: &str) -> Result<Columns, Error> {
        let dialect = database.dialect();
        if dialect == Dialect::Mysql {
            require_transactions(database, table).await?;
        }
        let table = Vec::from_iter(table.split('.').map(|part| quoted(dialect, part))).join(".");
        let postgres = Statement::new(POSTGRES_COLUMNS).bind(&*table).bind(table.to_lowercase());
        let rows = database.query(either(dialect, postgres, format!("SHOW COLUMNS FROM {table}").into())).await?;
        let first = rows.first().ok_or_else(|| refusal("there is no such table"))?;
        let has_key = |row: &Row, kind| row.text(3).is_ok_and(|key| key == kind);
        let has_simple_key = rows.iter().filter(|row| has_key(row, "PRI")).count() == 1;
        let column = |row: &Row| {
            let (is_required, counter_step, is_unique) = match dialect {
                Dialect::Postgres => (row.int(2)? == 1, row.int(3)?, row.int(5)? == 1),
                _ => {
                    let is_unique = has_key(row, "UNI") || (has_key(row, "PRI") && has_simple_key);
                    (row.text(2)? == "NO", row.text(5)?.contains("auto_increment").into(), is_unique)
                }
            };
            Ok(Column { dialect, name: row.text(0)?, kind: row.text(1)?, is_required, is_unique, counter_step })
        };
        let table = if dialect == Dialect::Postgres { first.text(4)? } else { table };
        Ok(Columns { table, all: rows.iter().map(column).collect::<Result<_, Error>>()? })
    }

    /// In any letter case, if not as written.
    pub fn find(&self, name: &str) -> Option<Column> {
        let exact = self.all.iter().find(|column| column.name == name);
        exact.or_else(|| self.all.iter().find(|column| column.name.eq_ignore_ascii_case(name))).cloned()
    }

    pub fn require(&self, setting: &str, name: &str) -> Result<Column, Error> {
        let missing = || refusal(format!("the table has no column {name:?}; name another as `columns.{setting}`"));
        self.find(name).ok_or_else(missing)
    }

    /// The column that tells in which order a key's rows were written. UUIDs, clocks and transaction ids do not.
    pub fn order(&self, name: Option<&str>) -> Result<Column, Error> {
        let column = match name {
            Some(name) => self.require("order", name)?,
            None => self.all.iter().find(|column| column.is_counter()).cloned().ok_or_else(|| {
                let is_postgres = self.all.iter().any(|column| column.dialect == Dialect::Postgres);
                let kind = if is_postgres { "bigserial" } else { "BIGINT AUTO_INCREMENT" };
                refusal(format!(
                    "no column gives the order of the rows: run `ALTER TABLE {} ADD seq {kind} UNIQUE`, or set \
                     `columns.order` or `ordered = false`",
                    self.table
                ))
            })?,
        };
        let name = &column.name;
        if !column.is_integer() || !column.is_required {
            return Err(refusal(format!("the column {name:?} gives no order: it must be an integer and NOT NULL")));
        }
        if column.counter_step > 1 {
            return Err(refusal(format!("the column {name:?} gives no order while its sequence has a CACHE above 1")));
        }
        Ok(column)
    }
}

impl Column {
    pub fn is_counter(&self) -> bool {
        self.counter_step > 0
    }

    /// A partitioned table can have no unique index on its id alone.
    pub fn never_repeats(&self) -> bool {
        self.is_unique || self.is_counter() || self.kind == "uuid"
    }

    pub fn is_json(&self) -> bool {
        self.kind.starts_with("json")
    }

    fn is_integer(&self) -> bool {
        let kind = self.kind.split(['(', ' ']).next().unwrap_or_default();
        ["tinyint", "smallint", "mediumint", "int", "integer", "bigint"].contains(&kind)
    }

    fn is_binary(&self) -> bool {
        let kind = self.kind.split('(').next().unwrap_or_default();
        kind == "bytea" || kind.ends_with("binary") || kind.ends_with("blob")
    }

    /// `row` is the table's alias.
    pub fn of(&self, row: &str) -> String {
        format!("{row}.{}", self.quoted())
    }

    pub fn quoted(&self) -> String {
        quoted(self.dialect, &self.name)
    }

    /// In a form that finds the row again as a parameter.
    pub fn value_of(&self, row: &str) -> String {
        format!("{}{}", self.of(row), either(self.dialect, "::text", ""))
    }

    /// Bytes as they are, and anything else as text in UTF-8. No collation applies to the result.
    pub fn bytes_of(&self, row: &str) -> String {
        match (self.of(row), self.dialect) {
            (column, _) if self.is_binary() => column,
            (column, Dialect::Postgres) => format!("convert_to({column}::text, 'UTF8')"),
            (column, _) => format!("CAST(CONVERT({column} USING utf8mb4) AS BINARY)"),
        }
    }
}
