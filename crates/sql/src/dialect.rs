//! Set-based statements. Each builder returns as many as the dialect's limits call for, and none for no rows.

use crate::{Statement, Value};
use itertools::Itertools;
use std::iter::repeat_n;

/// Half of the smallest `max_allowed_packet` that MySQL has had as its default since 5.6.
const STATEMENT_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    /// MariaDB too.
    Mysql,
    Oracle,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        self.pick("postgres", "mysql", "oracle")
    }

    pub fn pick<T>(self, postgres: T, mysql: T, oracle: T) -> T {
        match self {
            Dialect::Postgres => postgres,
            Dialect::Mysql => mysql,
            Dialect::Oracle => oracle,
        }
    }

    /// The clause that follows ORDER BY. Oracle cannot combine it with FOR UPDATE.
    pub fn limit(self, rows: usize) -> String {
        let rows = rows.min(i32::MAX as usize);
        if self == Dialect::Oracle { format!("FETCH FIRST {rows} ROWS ONLY") } else { format!("LIMIT {rows}") }
    }

    /// An expression for the server's clock, in milliseconds since 1970 UTC.
    pub fn now(self) -> &'static str {
        self.pick(
            "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
            "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(3)) DIV 1000)",
            "(ROUND((TO_DATE(TO_CHAR(SYSTIMESTAMP AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISS'), 'YYYYMMDDHH24MISS') \
             - TO_DATE('19700101', 'YYYYMMDD')) * 86400) * 1000 + TO_NUMBER(TO_CHAR(SYSTIMESTAMP, 'FF3')))",
        )
    }

    /// On PostgreSQL each statement ends with a SELECT's list, so more clauses may follow it.
    pub fn insert<const N: usize>(
        self,
        table: &str,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> Vec<Statement> {
        let start = format!("INSERT INTO {table} ({})", columns.join(", "));
        let one = format!("({})", repeated("?", N));
        let statement = |rows: Vec<[Value; N]>| match self {
            Dialect::Postgres if rows.len() > 1 => {
                Statement::new(format!("{start} SELECT {}", repeated("unnest(?)", N))).bind_all(arrays(rows))
            }
            Dialect::Postgres => {
                Statement::new(format!("{start} SELECT {}", repeated("?", N))).bind_all(rows.into_iter().flatten())
            }
            Dialect::Oracle => for_each(format!("{start} VALUES {one}"), rows),
            Dialect::Mysql => Statement::new(format!("{start} VALUES {}", repeated(&one, rows.len())))
                .bind_all(rows.into_iter().flatten()),
        };
        self.groups(rows, self.pick(10_000, 512, 1000)).into_iter().map(statement).collect()
    }

    /// Finds each row by its last column, among those that pass `filter`, and sets the other columns.
    pub fn update<const N: usize>(
        self,
        table: &str,
        filter: &str,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> Vec<Statement> {
        let Some((key, changed)) = columns.split_last() else { return Vec::new() };
        let set = |value: &dyn Fn(&str) -> String| changed.iter().map(|it| format!("{it} = {}", value(it))).join(", ");
        let statement = |rows: Vec<[Value; N]>| match self {
            Dialect::Postgres => {
                let given = columns.iter().map(|column| format!("unnest(?) AS new_{column}")).join(", ");
                let (set, found) = (set(&|column| format!("new_{column}")), format!("{key} = new_{key}"));
                let sql = format!("UPDATE {table} SET {set} FROM (SELECT {given}) given WHERE {filter} AND {found}");
                Statement::new(sql).bind_all(arrays(rows))
            }
            Dialect::Mysql => {
                let (cases, keys) = (" WHEN ? THEN ?".repeat(rows.len()), repeated("?", rows.len()));
                let set = set(&|column| format!("CASE {key}{cases} ELSE {column} END"));
                let pairs = (0..N - 1).flat_map(|at| rows.iter().flat_map(move |row| [&row[N - 1], &row[at]]));
                Statement::new(format!("UPDATE {table} SET {set} WHERE {filter} AND {key} IN ({keys})"))
                    .bind_all(pairs.chain(rows.iter().map(|row| &row[N - 1])).cloned())
            }
            Dialect::Oracle => {
                for_each(format!("UPDATE {table} SET {} WHERE {filter} AND {key} = ?", set(&|_| "?".into())), rows)
            }
        };
        // MySQL walks a CASE from its start for every row.
        self.groups(rows, self.pick(10_000, 32, 1000)).into_iter().map(statement).collect()
    }

    /// `statement` is given the condition "`column` is one of the values". It must put it after every other `?`.
    pub fn any_of(
        self,
        column: &str,
        values: impl IntoIterator<Item = Value>,
        statement: impl Fn(&str) -> Statement,
    ) -> Vec<Statement> {
        let lists = values.into_iter().chunks(self.pick(10_000, 1024, 512));
        let statement = |mut list: Vec<Value>| {
            if self == Dialect::Postgres {
                // The subquery keeps the planner from weighing each value.
                let kind = match list[0] {
                    Value::Int(_) => "bigint",
                    Value::Bytes(_) => "bytea",
                    _ => "text",
                };
                return statement(&format!("{column} = ANY((SELECT ?)::{kind}[])")).bind(Value::Array(list));
            }
            list.resize(list.len().next_power_of_two(), list[0].clone());
            statement(&format!("{column} IN ({})", repeated("?", list.len()))).bind_all(list)
        };
        lists.into_iter().map(|list| statement(list.collect())).collect()
    }

    /// On MySQL the sizes are powers of two, so that a few prepared statements serve for all.
    fn groups<const N: usize>(self, rows: impl IntoIterator<Item = [Value; N]>, most: usize) -> Vec<Vec<[Value; N]>> {
        let (mut rows, mut groups) = (Vec::from_iter(rows).into_iter(), Vec::new());
        while rows.len() > 0 {
            let mut bytes = 0;
            let fitting = rows.as_slice().iter().take(most).take_while(|row| {
                bytes += row.iter().map(Value::size).sum::<usize>();
                bytes <= STATEMENT_BYTES
            });
            let count = fitting.count().max(1);
            groups.push(rows.by_ref().take(if self == Dialect::Mysql { 1 << count.ilog2() } else { count }).collect());
        }
        groups
    }
}

fn repeated(text: &str, count: usize) -> String {
    Vec::from_iter(repeat_n(text, count)).join(", ")
}

fn arrays<const N: usize>(rows: Vec<[Value; N]>) -> [Value; N] {
    let mut columns = [(); N].map(|()| Vec::with_capacity(rows.len()));
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
    }
    columns.map(Value::Array)
}

fn for_each<const N: usize>(sql: String, rows: Vec<[Value; N]>) -> Statement {
    Statement { sql, runs: rows.len(), parameters: rows.into_flattened() }
}
