//! Each row of the fence's table, forced on a producer with the Rust SDK: once with TMC running the fence, and once
//! with another producer running it.

use crate::sdk::{Sql, connect};
use crate::shop::*;
use crate::support::*;
use crate::teller::Teller;
use rustix::process::Signal;
use tmc_client::Client;
use tmc_client::sql::FencedProducer;
use tmc_testbed::{Http, Proxy, Server, eventually};

with_sqlx!(when_tmc_runs_the_fence, when_the_sdk_runs_the_fence);

/// A check-back comes when a test asks for it.
const NO_CHECK: &str = "check.after = '1h'";

async fn when_tmc_runs_the_fence<DB: Sql>(shop: Shop) {
    let (server, _) = shop.with_fence("", &[NO_CHECK]).await;
    let scene = Scene::<DB>::new(shop, server, None);
    scene.force_every_row().await;
    scene.it_loses_the_database_for_good_after_its_commit().await;
}

async fn when_the_sdk_runs_the_fence<DB: Sql>(shop: Shop) {
    let (server, _) = start(&stream(&[TO_QUEUE, NO_CHECK], &[])).await;
    let pool = connect::<DB>(&shop.grant_as_in("fence.md", "tmc_fence").await).await;
    let checker = Client::new(&server.address()).unwrap().producer().fenced("shop", pool).answer_check_backs();
    Scene::new(shop, server, Some(checker.connect().await.unwrap())).force_every_row().await;
}

struct Scene<DB: Sql> {
    shop: Shop,
    tmc: Http,
    /// Only the teller goes through these two.
    to_tmc: Proxy,
    to_database: Proxy,
    _running: (Server, Option<FencedProducer<DB>>),
}

impl<DB: Sql> Scene<DB> {
    fn new(shop: Shop, server: Server, checker: Option<FencedProducer<DB>>) -> Self {
        let to_tmc = Proxy::to(server.address().rsplit(':').next().unwrap().parse().unwrap());
        Scene { to_database: Proxy::to(shop.port), shop, tmc: server.http.clone(), to_tmc, _running: (server, checker) }
    }

    async fn force_every_row(&self) {
        self.killed_after_its_commit().await;
        self.killed_before_its_commit().await;
        self.stopped_with_its_row_written().await;
        self.stopped_before_its_insert().await;
        self.the_reply_to_its_commit_is_lost().await;
        self.its_commit_is_lost().await;
        self.its_row_is_cleaned_up_before_it_can_look().await;
    }

    fn teller(&self) -> Teller {
        Teller::start(&self.shop, self.to_database.port(), self.to_tmc.port())
    }

    /// A teller that has prepared and written its row, with the transaction's id.
    async fn teller_that_has_sent(&self) -> (Teller, String) {
        let mut teller = self.teller();
        assert_eq!(teller.step(), "ok");
        (teller, self.prepared().await)
    }

    async fn prepared(&self) -> String {
        let listing = format!("{TRANSACTIONS}?state=prepared");
        text(&self.tmc.until(&listing, |page| page["transactions"][0].is_object()).await["transactions"][0]["id"])
    }

    async fn payment_has_committed(&self) {
        eventually("it is paid", async || self.shop.column("SELECT * FROM payments").await == ["7"]).await;
    }

    async fn check_until_decided(&self, id: &str) {
        let is_decided = async || self.tmc.act(id, "check").await.status == 409;
        eventually("a check-back decides", is_decided).await;
    }

    /// The message goes out exactly if the payment stands. Then the stage is cleared.
    async fn ends(&self, id: &str, outcome: &str, decider: &str) {
        let transaction = self.tmc.look(id).await;
        let decision = ["outcome", "decider"].map(|field| text(&transaction["decision"][field]));
        assert_eq!((decision, transaction["conflict"] == true), ([outcome, decider].map(String::from), false));
        let payments = self.shop.column("SELECT * FROM payments").await.len();
        assert_eq!(payments, usize::from(outcome == "commit"));
        assert_eq!(self.tmc.consume("g", payments).await, vec!["paid"; payments]);
        assert!(self.tmc.listed("state=committed").await.is_empty());
        self.shop.run("DELETE FROM payments").await;
    }

    async fn cut_and_heal(proxy: &Proxy) {
        proxy.cut().await;
        proxy.heal().await;
    }

    async fn killed_after_its_commit(&self) {
        let (mut teller, id) = self.teller_that_has_sent().await;
        self.to_tmc.stall();
        teller.start_next_step();
        self.payment_has_committed().await;
        drop(teller);
        Self::cut_and_heal(&self.to_tmc).await;
        self.check_until_decided(&id).await;
        self.ends(&id, "commit", "check_back").await;
    }

    async fn killed_before_its_commit(&self) {
        let (teller, id) = self.teller_that_has_sent().await;
        drop(teller);
        self.check_until_decided(&id).await;
        self.ends(&id, "rollback", "check_back").await;
    }

    async fn stopped_with_its_row_written(&self) {
        let (mut teller, id) = self.teller_that_has_sent().await;
        teller.signal(Signal::STOP);
        self.tmc.act(&id, "check").await.ok();
        assert_eq!(hears(&self.tmc, &id, "the checker gave no verdict").await, "prepared");
        teller.signal(Signal::CONT);
        assert_eq!(teller.step(), "ok");
        self.ends(&id, "commit", "producer").await;
    }

    async fn stopped_before_its_insert(&self) {
        let mut teller = self.teller();
        self.to_tmc.stall_replies();
        teller.start_next_step();
        let id = self.prepared().await;
        teller.signal(Signal::STOP);
        self.to_tmc.heal().await;
        self.check_until_decided(&id).await;
        teller.signal(Signal::CONT);
        assert_eq!([teller.reply(), teller.step()], ["rolled back"; 2]);
        self.ends(&id, "rollback", "check_back").await;
    }

    /// A teller whose COMMIT has worked, and whose connection will never say so.
    async fn teller_that_waits_for_its_commit(&self) -> (Teller, String) {
        let (mut teller, id) = self.teller_that_has_sent().await;
        self.to_database.stall_replies_to(b"COMMIT");
        teller.start_next_step();
        self.payment_has_committed().await;
        (teller, id)
    }

    async fn the_reply_to_its_commit_is_lost(&self) {
        let (mut teller, id) = self.teller_that_waits_for_its_commit().await;
        Self::cut_and_heal(&self.to_database).await;
        assert_eq!(teller.reply(), "ok");
        self.ends(&id, "commit", "producer").await;
    }

    async fn its_commit_is_lost(&self) {
        let (mut teller, id) = self.teller_that_has_sent().await;
        self.to_database.stall_at(b"COMMIT");
        teller.start_next_step();
        self.to_database.has_stalled().await;
        Self::cut_and_heal(&self.to_database).await;
        assert_eq!(teller.reply(), "rolled back");
        assert_eq!(self.tmc.look(&id).await["state"], "prepared", "it sent COMMIT, so it calls no rollback");
        self.check_until_decided(&id).await;
        self.ends(&id, "rollback", "check_back").await;
    }

    async fn its_row_is_cleaned_up_before_it_can_look(&self) {
        let (mut teller, id) = self.teller_that_waits_for_its_commit().await;
        self.check_until_decided(&id).await;
        self.shop.run("DELETE FROM tmc_fence").await;
        Self::cut_and_heal(&self.to_database).await;
        assert_eq!(teller.reply(), "ok");
        self.ends(&id, "commit", "check_back").await;
    }

    async fn it_loses_the_database_for_good_after_its_commit(&self) {
        let (mut teller, id) = self.teller_that_waits_for_its_commit().await;
        self.to_database.cut().await;
        assert_eq!(teller.reply(), "unknown");
        self.check_until_decided(&id).await;
        self.ends(&id, "commit", "check_back").await;
    }
}
