use super::SqlStore;
use super::fault::{Outcome, despite_contention, unless_duplicate};
use async_trait::async_trait;
use bytes::Bytes;
use tmc_engine::Archive;
use tmc_engine::store::StoreError;
use tmc_sql::{Statement, Value};

impl SqlStore {
    async fn read_archive(&self, known: u64) -> Outcome<Option<(u64, Bytes)>> {
        self.ready(&self.placements).await?;
        let select = Statement::new("SELECT version, content FROM tmc_configuration WHERE stream = 0 AND version <> ?");
        let Some(row) = self.placements.query(select.bind(known as i64)).await?.pop() else { return Ok(None) };
        Ok(Some((row.int(0)? as u64, row.bytes(1)?)))
    }

    async fn replace_archive(&self, from: u64, to: u64, value: &Bytes) -> Outcome<bool> {
        let (mut transaction, values) =
            (self.ready_database().await?.begin(), [Value::from(to as i64), value.clone().into()]);
        let was = if from == 0 {
            let insert = Statement::new("INSERT INTO tmc_configuration (stream, version, content) VALUES (0, ?, ?)");
            unless_duplicate(transaction.execute(insert.bind_all(values)).await)?
        } else {
            let sql = "UPDATE tmc_configuration SET version = ?, content = ? WHERE stream = 0 AND version = ?";
            transaction.execute(Statement::new(sql).bind_all(values).bind(from as i64)).await? > 0
        };
        match was {
            true => transaction.commit().await?,
            false => transaction.rollback().await,
        }
        Ok(was)
    }
}

#[async_trait]
impl Archive for SqlStore {
    async fn read(&self, known: u64) -> Result<Option<(u64, Bytes)>, StoreError> {
        Ok(self.read_archive(known).await?)
    }

    async fn replace(&self, from: u64, to: u64, value: Bytes) -> Result<bool, StoreError> {
        Ok(despite_contention(|| self.replace_archive(from, to, &value)).await?)
    }
}
