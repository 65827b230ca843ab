//! Values that may be too large for one statement, kept in pieces in the stream's table `parts`.

use super::fault::Outcome;
use super::tables::Tables;
use bytes::Bytes;
use std::collections::BTreeMap;
use tmc_sql::{Database, Row, Statement, Value};

pub const PART_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Kind {
    /// One of the engine's rows, by its key.
    Row = 0,
    /// What follows the first part of a record.
    Record = 1,
    /// The whole of a large status, so that one statement reads one version of it.
    Status = 2,
}

/// At least one part.
pub fn split(value: &Bytes, most: usize) -> impl ExactSizeIterator<Item = Bytes> + use<> {
    let value = value.clone();
    (0..value.len().max(1)).step_by(most).map(move |at| value.slice(at..value.len().min(at + most)))
}

fn of_kind(tables: &Tables, kind: Kind) -> String {
    format!("{} AND kind = {}", tables.scope, kind as i64)
}

pub fn insert(tables: &Tables, kind: Kind, values: impl IntoIterator<Item = (u64, Bytes)>) -> Vec<Statement> {
    let rows = values.into_iter().flat_map(|(owner, value)| {
        let row = move |(part, content): (i64, Bytes)| {
            [tables.stream(), (kind as i64).into(), (owner as i64).into(), part.into(), content.into()]
        };
        (0..).zip(split(&value, PART_BYTES)).map(row)
    });
    tables.dialect.insert(&tables.parts, ["stream", "kind", "owner", "part", "content"], rows)
}

pub fn delete(tables: &Tables, kind: Kind, owners: impl IntoIterator<Item = u64>) -> Vec<Statement> {
    let owners = owners.into_iter().map(|owner| Value::from(owner as i64));
    let delete =
        |owned: &str| format!("DELETE FROM {} WHERE {} AND {owned}", tables.parts, of_kind(tables, kind)).into();
    tables.dialect.any_of("owner", owners, delete)
}

pub fn select(tables: &Tables, kind: Kind, owner: u64) -> Statement {
    let (table, filter) = (tables.through(&tables.parts, "PRIMARY"), of_kind(tables, kind));
    Statement::new(format!("SELECT content FROM {table} WHERE {filter} AND owner = ? ORDER BY part")).bind(owner as i64)
}

/// Joins the first column of these rows.
pub fn join(rows: &[Row]) -> Outcome<Bytes> {
    Ok(rows.iter().map(|row| row.bytes(0)).collect::<Result<Vec<_>, _>>()?.concat().into())
}

/// The engine's rows in the order of their keys, with the `newer` ones of the journal laid over them.
pub async fn read_rows(
    database: &Database,
    tables: &Tables,
    newer: Vec<(u64, Option<Bytes>)>,
) -> Outcome<Vec<(u64, Bytes)>> {
    let (table, filter) = (tables.through(&tables.parts, "PRIMARY"), of_kind(tables, Kind::Row));
    let stored =
        database.query(format!("SELECT content, owner FROM {table} WHERE {filter} ORDER BY owner, part")).await?;
    let mut rows = BTreeMap::new();
    for parts in stored.chunk_by(|one, next| one.0.get(1) == next.0.get(1)) {
        rows.insert(parts[0].int(1)? as u64, Some(join(parts)?));
    }
    rows.extend(newer);
    Ok(rows.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}
