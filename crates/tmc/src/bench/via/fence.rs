//! The outbox's rival: prepare, one INSERT into `tmc_fence` that commits by itself, then commit.

use super::only;
use super::outbox::Link;
use crate::bench::Run;
use crate::bench::load::Caller;
use tmc_client::Producer;
use tmc_proto::NewTransaction;
use tmc_sql::{Dialect, Statement};

pub struct Fenced {
    producer: Producer,
    link: Link,
    id: String,
}

impl Fenced {
    pub async fn open(run: &Run, producer: Producer) -> anyhow::Result<Fenced> {
        let insert = |dialect: Dialect| {
            let key = dialect.pick("$1, $2, $3", "?, ?, ?", "");
            format!("INSERT INTO tmc_fence (app, stream, id, outcome) VALUES ({key}, 'commit')")
        };
        Ok(Fenced { producer, link: Link::open(run, insert).await?, id: String::new() })
    }
}

impl Caller for Fenced {
    async fn prepare(&mut self, drafts: &mut Vec<NewTransaction>) -> anyhow::Result<()> {
        // The SDK makes the id, since its form decides what the row costs.
        let prepared = self.producer.prepare(NewTransaction { id: String::new(), ..only(drafts)? }).await?;
        let (app, stream, id) = (self.producer.app(), self.producer.stream(), prepared.id());
        match &self.link {
            Link::Postgres(client, insert) => client.execute(insert, &[&app, &stream, &id]).await?,
            Link::Mysql(database, insert) => {
                database.execute(Statement::new(insert).bind(app).bind(stream).bind(id)).await?
            }
        };
        self.id = id.into();
        Ok(())
    }

    async fn commit(&mut self, _: &[String]) -> anyhow::Result<()> {
        Ok(self.producer.commit(&self.id).await?)
    }
}
