//! `[cmdb]`.

use super::destinations::{certificates, settings};
use super::probes::Probes;
use super::reader::{Table, Value};
use std::sync::Arc;
use std::time::Duration;
use tmc_connectors::inventory::{Inventory, Origin, Paging};

pub struct Cmdb {
    pub inventory: Inventory,
    pub every: Duration,
    /// Of its settings.
    pub fingerprint: u64,
}

pub fn read(root: &Table, probes: &mut Probes) -> Option<Arc<Cmdb>> {
    let table = root.read("cmdb", Value::table)?;
    let fields = table.read("fields", Value::table);
    let field = |key, usual: &str| fields.as_ref().and_then(|it| it.read(key, Value::text)).unwrap_or(usual.into());
    let (items, name, owners) = (field("items", ""), field("name", "name"), field("owners", "owners"));
    let every = table.read("every", Value::positive_duration).unwrap_or(Duration::from_secs(600));
    let inventory = Inventory { origin: origin(&table)?, items, name, owners };
    let cmdb = Arc::new(Cmdb { inventory, every, fingerprint: table.whole.fingerprint() });
    let tried = cmdb.clone();
    probes.add(&table.whole.path, cmdb.fingerprint, async move { tried.inventory.read().await.map(drop) });
    Some(cmdb)
}

fn origin(table: &Table) -> Option<Origin> {
    match (table.get("url"), table.get("file")) {
        (None, Some(file)) => file.file().map(Origin::File),
        (Some(url), None) => {
            let (headers, tls) = (settings(table, "headers"), certificates(table));
            let paging = table.get("paging").map_or(Some(Paging::None), paging);
            url.accept(Origin::endpoint(&url.secret()?, &headers, &tls, paging?))
        }
        _ => table.whole.refuse("must have either `url` or `file`"),
    }
}

fn paging(value: &Value) -> Option<Paging> {
    let table = value.table()?;
    let [page, offset, next, cursor] = ["page", "offset", "next", "cursor"].map(|key| table.read(key, Value::name));
    match (page, offset, next, cursor, table.read("from_zero", Value::flag)) {
        (Some(parameter), None, None, None, zero) => {
            Some(Paging::Number { parameter, first: usize::from(zero != Some(true)) })
        }
        (None, Some(parameter), None, None, None) => Some(Paging::Offset { parameter }),
        (None, None, Some(field), parameter, None) => Some(Paging::Next { field, parameter }),
        _ => value.refuse("must have one of `page` (with `from_zero`), `offset`, and `next` (with `cursor`)"),
    }
}
