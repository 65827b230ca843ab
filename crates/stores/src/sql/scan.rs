//! Reads of ranges: a page from the tables, merged with what the overlay held before it was asked for.

use super::fault::Outcome;
use super::format::{hash, mark_key, mark_of_key};
use super::tables::{Tables, int};
use super::tenure::Held;
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use tmc_engine::store::{Direction, Mark, Scan, Search};
use tmc_sql::{Dialect, Statement, Value};

/// Scans in one UNION.
const BRANCHES: usize = 32;

#[derive(Default)]
struct Page {
    marks: Vec<Mark>,
    /// What the table may still have, and must not count.
    hidden: HashSet<Mark>,
}

pub async fn scan(held: &Held, scans: &[Scan]) -> Outcome<Vec<Vec<Mark>>> {
    let mut pages = Vec::from_iter(scans.iter().map(|_| Page::default()));
    let asked = || scans.iter().enumerate().filter(|(_, scan)| !scan.range.is_empty() && scan.limit > 0);
    let mut by_list = HashMap::<u64, Vec<usize>>::new();
    asked().for_each(|(at, scan)| by_list.entry(scan.range.start().list).or_default().push(at));
    let covering = |mark: Mark| {
        by_list.get(&mark.list).into_iter().flatten().copied().filter(move |at| scans[*at].range.contains(&mark))
    };
    for entry in held.overlay.lock().entries.values() {
        entry.marks.iter().for_each(|mark| covering(*mark).for_each(|at| pages[at].marks.push(*mark)));
        entry.lost.iter().for_each(|mark| covering(*mark).for_each(|at| _ = pages[at].hidden.insert(*mark)));
    }

    let mut statements = Vec::new();
    for direction in [Direction::Ascending, Direction::Descending] {
        let ranges = asked().filter(|(_, scan)| scan.direction == direction).map(|(at, scan)| {
            let limit = scan.limit.saturating_add(pages[at].hidden.len()).min(i32::MAX as usize);
            let [low, high] = [scan.range.start(), scan.range.end()].map(|mark| Value::from(mark_key(mark)));
            [(at as i64).into(), low, high, (limit as i64).into()]
        });
        statements.extend(select(&held.tables, direction, ranges.collect()));
    }
    for row in held.foreground.run(&statements).await?.iter().flat_map(|reply| &reply.rows) {
        let mark = mark_of_key(&row.bytes(1)?)?;
        if let Some(page) = pages.get_mut(row.int(0)? as usize).filter(|page| !page.hidden.contains(&mark)) {
            page.marks.push(mark);
        }
    }
    Ok(pages.into_iter().zip(scans).map(|(page, scan)| first(page.marks, scan.direction, scan.limit)).collect())
}

/// Each range is a number, two bounds and a limit. Each row of the answer is that number and a mark.
fn select(tables: &Tables, direction: Direction, mut ranges: Vec<[Value; 4]>) -> Vec<Statement> {
    let (table, scope, order) = (tables.through(&tables.marks, "PRIMARY"), &tables.scope, order(direction));
    let within =
        |low, high| format!("FROM {table} WHERE {scope} AND mark >= {low} AND mark <= {high} ORDER BY mark {order}");
    let mut statements = Vec::new();
    while !ranges.is_empty() {
        statements.push(if tables.dialect == Dialect::Postgres {
            let given = "SELECT unnest(?) AS at, unnest(?) AS low, unnest(?) AS high, unnest(?) AS most";
            let page = format!("SELECT mark {} LIMIT most", within("low", "high"));
            let ranges = std::mem::take(&mut ranges);
            let column = |at: usize| Value::Array(ranges.iter().map(|range| range[at].clone()).collect());
            Statement::new(format!("SELECT at, mark FROM ({given}) given, LATERAL ({page}) page"))
                .bind_all((0..4).map(column))
        } else {
            let count = 1 << ranges.len().min(BRANCHES).ilog2();
            let branch = |at| match tables.dialect {
                Dialect::Oracle => format!(
                    "SELECT * FROM (SELECT ? + 0 AS n, mark {} FETCH FIRST ? ROWS ONLY) p{at}",
                    within("?", "?")
                ),
                _ => format!("(SELECT CAST(? AS SIGNED), mark {} LIMIT ?)", within("?", "?")),
            };
            Statement::new((0..count).map(branch).join(" UNION ALL "))
                .bind_all(ranges.split_off(ranges.len() - count).into_flattened())
        });
    }
    statements
}

pub async fn search(held: &Held, Search { business_key, seqs, direction, limit }: Search<'_>) -> Outcome<Vec<u64>> {
    let mut found = Vec::new();
    for (seq, entry) in held.overlay.lock().entries.iter().filter(|(seq, _)| seqs.contains(seq)) {
        let birth = entry.birth.as_ref();
        if birth.is_some_and(|it| business_key.is_none_or(|key| it.business_key.as_deref() == Some(key.as_bytes()))) {
            found.push(*seq);
        }
    }
    let tables = &held.tables;
    let (index, keyed) = if business_key.is_some() { ("by_key", " AND key_hash = ?") } else { ("PRIMARY", "") };
    let (table, scope, order) = (tables.transactions_by(index), &tables.scope, order(direction));
    let filter = format!("{scope} AND seq >= ? AND seq < ?{keyed}");
    let sql = format!("SELECT seq FROM {table} WHERE {filter} ORDER BY seq {order} {}", tables.dialect.limit(limit));
    let key = business_key.map(|key| hash(key.as_bytes()).into());
    for row in
        held.foreground.query(Statement::new(sql).bind(int(seqs.start)).bind(int(seqs.end)).bind_all(key)).await?
    {
        found.push(row.int(0)? as u64);
    }
    Ok(first(found, direction, limit))
}

fn order(direction: Direction) -> &'static str {
    if direction == Direction::Ascending { "ASC" } else { "DESC" }
}

fn first<T: Ord>(mut items: Vec<T>, direction: Direction, limit: usize) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    if direction == Direction::Descending {
        items.reverse();
    }
    items.truncate(limit);
    items
}
