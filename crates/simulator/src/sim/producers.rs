//! Producers that stall, retry, reorder and die, on a network that loses, delays and repeats their calls.

use super::Bug;
use super::world::{ACKED_TOPIC, BROKER_TOPIC, PATIENCE, QUEUE_TOPIC, World};
use crate::history::{Ending, Op};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::Call;
use tmc_lifecycle::{Actor, Code, Content, Message, Outcome, Prepare, Schedule, Time};
use tokio::task::JoinSet;
use tokio::time::timeout;

pub const CALL_TIMEOUT: Duration = Duration::from_millis(600);
/// A destination never takes a message with this header, or only after the faults end if it has an order key.
pub const POISON: &str = "poison";

/// One business transaction.
#[derive(Clone)]
struct Business {
    world: Arc<World>,
    site: usize,
    content: Arc<Content>,
    give_up_at: Time,
}

pub async fn produce(world: Arc<World>, site: usize, producer: usize) {
    let mut running = JoinSet::new();
    for number in 0.. {
        world.pause(if world.chance(50) { 0..4 } else { 0..600 }).await;
        if world.now() >= world.calm_at {
            break;
        }
        let content = Arc::new(invent(&world, format!("t{producer}-{number}")));
        world.sites[site].history.intend(&content);
        running.spawn(Business { world: world.clone(), site, content, give_up_at: world.now() + PATIENCE }.run());
    }
    running.join_all().await;
}

fn invent(world: &World, id: String) -> Content {
    let order_key = world.chance(40).then(|| format!("key-{}", world.pick(0..world.scenario.order_keys.into())));
    let message = |number| {
        let mut body = format!("{id}#{number}#").into_bytes();
        body.extend((0..world.choose(&[0, 10, 10, 700])).map(|_| world.pick(0..256) as u8));
        let mut headers = vec![("Région".to_owned(), format!("{} 😀 ", world.pick(0..100)))];
        headers.extend(world.mishap(4).then(|| (POISON.to_owned(), String::new())));
        let delay = Duration::from_millis(world.pick(1..4000));
        let schedule = world.choose(&[Schedule::AfterCommit(delay), Schedule::At(world.now() + delay)]);
        Message {
            topic: world.choose(&[BROKER_TOPIC, BROKER_TOPIC, QUEUE_TOPIC, QUEUE_TOPIC, ACKED_TOPIC]).into(),
            body: body.into(),
            tag: world.choose(&[None, Some("paid"), Some("Paid")]).map(Into::into),
            headers,
            schedule: if order_key.is_none() && world.chance(20) { schedule } else { Schedule::AtCommit },
            ..Message::default()
        }
    };
    let messages = (0..world.choose(&[1, 1, 1, 2, 4])).map(message).collect();
    let business_key = Some(format!("order-{}", world.pick(0..20)));
    Content { fence: world.chance(50).then(|| "shop".into()), id, business_key, order_key, origin: None, messages }
}

impl Business {
    async fn run(self) {
        let world = &self.world;
        if world.chance(10) {
            self.settle_locally(Outcome::Commit);
            self.insist(Op::Send).await;
            return;
        }
        // A producer that tires of its prepare rolls back, and that call may overtake it.
        let prepared = if world.mishap(4) { self.call(Op::Prepare).await } else { self.insist(Op::Prepare).await };
        let is_prepared = matches!(prepared, Ending::Answered(_));
        if is_prepared && world.chance(5) {
            self.call(Op::PrepareOther).await;
        }
        world.pause(0..world.choose(&[5, 5, 5, 900, 4000])).await;
        let outcome =
            self.settle_locally(if is_prepared && world.chance(80) { Outcome::Commit } else { Outcome::Rollback });
        if world.chance(15) {
            return world.count("producers that died");
        }
        for _ in 0..world.choose(&[1, 1, 1, 2]) {
            self.insist(Op::Decide(outcome)).await;
        }
    }

    /// A fence may have been there first.
    fn settle_locally(&self, outcome: Outcome) -> Outcome {
        *self.world.sites[self.site].database.lock().entry(self.content.id.clone()).or_insert(outcome)
    }

    async fn insist(&self, op: Op) -> Ending {
        loop {
            match self.call(op).await {
                Ending::Unknown | Ending::Refused(Code::Unavailable | Code::DiskFull)
                    if self.world.now() < self.give_up_at => {}
                ending => return ending,
            }
            self.world.pause(10..300).await;
        }
    }

    async fn call(&self, op: Op) -> Ending {
        let is_bad = self.world.weather.lock().network_is_bad;
        let goes_wrong = |percent| is_bad && self.world.chance(percent);
        if goes_wrong(15) {
            tokio::spawn(self.clone().reach_server(op, 0..3000));
        }
        if goes_wrong(10) {
            return Ending::Unknown;
        }
        let on_its_way = tokio::spawn(self.clone().reach_server(op, if goes_wrong(20) { 0..1500 } else { 0..3 }));
        match timeout(CALL_TIMEOUT, on_its_way).await {
            Ok(Ok(ending)) if !goes_wrong(10) => ending,
            _ => Ending::Unknown,
        }
    }

    async fn reach_server(self, op: Op, delay: std::ops::Range<u64>) -> Ending {
        self.world.pause(delay).await;
        let Some(stream) = self.world.stream(self.site).filter(|_| self.world.now() < self.give_up_at) else {
            return Ending::Refused(Code::Unavailable);
        };
        let history = &self.world.sites[self.site].history;
        let begun = history.begin(&self.content.id, op);
        let ending = match timeout(CALL_TIMEOUT, stream.call(self.translate(op))).await {
            Ok(Ok(summary)) => Ending::Answered(summary.state),
            Ok(Err(error)) => Ending::of_error(error.code),
            Err(_) => Ending::Unknown,
        };
        if ending == Ending::Refused(Code::DiskFull) {
            self.world.count("prepares refused for space");
        }
        history.end(begun, ending);
        ending
    }

    fn translate(&self, op: Op) -> Call {
        let (mut content, bug) = ((*self.content).clone(), self.world.bug);
        if let Op::Decide(outcome) = op {
            let by = (bug == Some(Bug::DropConflicts)).then(|| Box::new(Actor { name: "nobody".into(), reason: None }));
            return Call::Decide { id: content.id, outcome, by };
        }
        if op == Op::PrepareOther && bug != Some(Bug::AcceptOtherMessages) {
            content.messages[0].body = "something else".into();
        }
        content.order_key.take_if(|_| bug == Some(Bug::IgnoreOrder));
        Call::Prepare(Prepare { content, commit: op == Op::Send, ..Prepare::default() })
    }
}
