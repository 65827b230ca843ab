use super::SqlStore;
use super::fault::{Fault, Outcome, despite_contention, unless_duplicate};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;
use tmc_engine::store::StoreError;
use tmc_engine::{Census, Member, Node, NodeId, Roster, StreamName};
use tmc_lifecycle::Time;
use tmc_sql::{Reply, Row, Statement, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);
/// In `tmc_owners`.
const NOBODY: NodeId = NodeId(0);

/// The members of the last census by id, each with its digest, so that a notice is only read when it has changed.
pub type KnownNodes = Mutex<HashMap<i64, (i64, Node)>>;

fn id(node: NodeId) -> Value {
    (node.0 as i64).into()
}

fn digest(node: &Node) -> i64 {
    xxh3_64_with_seed(&node.notice, xxh3_64(node.address.as_bytes())) as i64
}

impl SqlStore {
    async fn take_census(&self, node: &Node) -> Outcome<Census> {
        self.ready(&self.beats).await?;
        let now = self.dialect().now();
        let renew = format!("UPDATE tmc_nodes SET beat_at = {now} WHERE stream = 0 AND node = ? AND digest = ?");
        let statements = [
            Statement::new(renew).bind(id(node.id)).bind(digest(node)),
            // Each time, since the database can be made anew under a node that runs.
            "SELECT secret FROM tmc_cluster WHERE stream = 0 AND secret IS NOT NULL".into(),
            // Owners first, so that each of them has joined by the time that the members are read.
            "SELECT stream_key, node FROM tmc_owners WHERE stream = 0 AND node <> 0".into(),
            format!("SELECT node, digest, beat_at, {now} FROM tmc_nodes WHERE stream = 0 ORDER BY node").into(),
        ];
        let mut replies = self.beats.run(&statements).await?;
        if replies.first().is_some_and(|renewed| renewed.affected == 0) {
            self.join(node).await?;
            replies = self.beats.run(&statements).await?;
        }
        let [_, Reply { rows: secrets, .. }, Reply { rows: owners, .. }, Reply { rows: nodes, .. }] = &replies[..]
        else {
            unreachable!()
        };
        let secret =
            secrets.first().ok_or_else(|| Fault::failed("`tmc_cluster` has no secret; restart a node"))?.bytes(0)?;
        let now = Time(nodes.last().ok_or_else(|| Fault::failed("the node was removed as it joined"))?.int(3)? as u64);
        let owner = |row: &Row| Ok((row.int(0)? as u64, NodeId(row.int(1)? as u64)));
        let owners = owners.iter().map(owner).collect::<Outcome<_>>()?;
        let members = self.members(nodes, now).await?;
        if let Some(gone) = members.iter().find(|member| member.silent_for > FORGOTTEN_AFTER) {
            let _ = self.beats.execute(removal(gone.node.id)).await;
        }
        Ok(Census { now, secret, members, owners })
    }

    async fn join(&self, node: &Node) -> Outcome<()> {
        let now = self.dialect().now();
        let values = [digest(node).into(), node.address.as_bytes().into(), node.notice.clone().into(), id(node.id)];
        let set = format!("beat_at = {now}, digest = ?, address = ?, notice = ?");
        let update = Statement::new(format!("UPDATE tmc_nodes SET {set} WHERE stream = 0 AND node = ?"));
        if self.beats.execute(update.bind_all(values.clone())).await? == 0 {
            let columns = "stream, beat_at, digest, address, notice, node";
            let insert = Statement::new(format!("INSERT INTO tmc_nodes ({columns}) VALUES (0, {now}, ?, ?, ?, ?)"));
            unless_duplicate(self.beats.execute(insert.bind_all(values)).await)?;
        }
        Ok(())
    }

    async fn members(&self, nodes: &[Row], now: Time) -> Outcome<Vec<Member>> {
        let (known, mut current, mut members) = (self.known_nodes.lock().clone(), HashMap::new(), Vec::new());
        for row in nodes {
            let (id, digest) = (row.int(0)?, row.int(1)?);
            let found = match known.get(&id).filter(|(known, _)| *known == digest) {
                Some(unchanged) => Some(unchanged.clone()),
                None => self.read_node(id).await?,
            };
            if let Some((digest, node)) = found {
                members.push(Member { node: node.clone(), silent_for: now.since(Time(row.int(2)? as u64)) });
                current.insert(id, (digest, node));
            }
        }
        *self.known_nodes.lock() = current;
        Ok(members)
    }

    async fn read_node(&self, id: i64) -> Outcome<Option<(i64, Node)>> {
        let select = Statement::new("SELECT digest, address, notice FROM tmc_nodes WHERE stream = 0 AND node = ?");
        let Some(row) = self.beats.query(select.bind(id)).await?.pop() else { return Ok(None) };
        Ok(Some((row.int(0)?, Node { id: NodeId(id as u64), address: row.text(1)?, notice: row.bytes(2)? })))
    }

    async fn replace_owner(&self, key: i64, from: NodeId, to: NodeId) -> Outcome<bool> {
        self.ready(&self.placements).await?;
        // In a transaction, since a repeat would find its own change and deny it.
        let mut transaction = self.placements.begin();
        let sql = "UPDATE tmc_owners SET node = ? WHERE stream = 0 AND stream_key = ? AND node = ?";
        let mut was = transaction.execute(Statement::new(sql).bind(id(to)).bind(key).bind(id(from))).await? > 0;
        if !was && from == NOBODY {
            let insert = Statement::new("INSERT INTO tmc_owners (stream, stream_key, node) VALUES (0, ?, ?)");
            was = unless_duplicate(transaction.execute(insert.bind(key).bind(id(to))).await)?;
        }
        match was {
            true => transaction.commit().await?,
            false => transaction.rollback().await,
        }
        Ok(was)
    }

    async fn remove(&self, node: NodeId) -> Outcome<()> {
        self.ready(&self.placements).await?;
        Ok(self.placements.execute(removal(node)).await.map(drop)?)
    }
}

fn removal(node: NodeId) -> Statement {
    Statement::new("DELETE FROM tmc_nodes WHERE stream = 0 AND node = ?").bind(id(node))
}

#[async_trait]
impl Roster for SqlStore {
    async fn beat(&self, node: &Node) -> Result<Census, StoreError> {
        Ok(self.take_census(node).await?)
    }

    async fn assign(&self, name: &StreamName, from: Option<NodeId>, to: Option<NodeId>) -> Result<bool, StoreError> {
        let [from, to] = [from, to].map(|node| node.unwrap_or(NOBODY));
        Ok(despite_contention(|| self.replace_owner(name.key() as i64, from, to)).await?)
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        Ok(self.remove(node).await?)
    }
}
