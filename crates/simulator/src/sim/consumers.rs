//! Consumers of the built-in queue that nack, dawdle and die.

use super::destination::arrival;
use super::producers::CALL_TIMEOUT;
use super::world::{EARLY_GROUP, LATE_GROUP, QUEUE_TOPIC, World};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Receive, Received, Settlement, Stream};
use tokio::time::timeout;

/// Each group's name, and its name as a route.
pub const GROUPS: [(&str, &str); 2] = [("early", EARLY_GROUP), ("late", LATE_GROUP)];

pub async fn consume(world: Arc<World>, site: usize, (group, route): (&'static str, &'static str)) {
    if route == LATE_GROUP {
        world.pause(0..world.scenario.duration.as_millis() as u64).await;
    }
    loop {
        let (max, wait) = (world.choose(&[1, 3, 100]), Duration::from_millis(world.choose(&[0, 900, 900, 900])));
        let receive =
            Receive { max, wait, visibility: Duration::from_secs(1), ..Receive::new(QUEUE_TOPIC.into(), group.into()) };
        let received = async {
            let stream = world.stream(site)?;
            Some((timeout(3 * CALL_TIMEOUT + wait, stream.receive(receive)).await.ok()?.ok()?, stream))
        };
        match received.await {
            Some((messages, stream)) if !messages.is_empty() => {
                work(&world, site, &stream, (group, route), messages).await
            }
            _ => world.pause(20..200).await,
        }
    }
}

async fn work(world: &World, site: usize, stream: &Stream, (group, route): (&str, &str), messages: Vec<Received>) {
    let (history, is_bad) = (&world.sites[site].history, world.weather.lock().consumers_are_bad);
    let (mut acks, mut nacks) = (Vec::new(), Vec::new());
    for message in &messages {
        let content = &message.record.content;
        if world.is_poison(content, message.message()) || (is_bad && world.chance(20)) {
            nacks.push(message.receipt());
        } else {
            history.arrival(arrival(route, message.id(), content));
            acks.push(message.receipt());
        }
    }
    let has_nacks = !nacks.is_empty();
    let note_faults = || messages.iter().for_each(|message| history.fault(&message.record.content.id, route));
    if has_nacks || is_bad {
        note_faults();
    }
    world.pause(if is_bad && world.chance(20) { 0..1500 } else { 0..5 }).await;
    let nack = Settlement::Nack { delay: None, reason: None };
    for (receipts, settlement) in
        [(acks, Settlement::Ack), (nacks, nack)].into_iter().filter(|(receipts, _)| !receipts.is_empty())
    {
        let settled =
            timeout(CALL_TIMEOUT, stream.settle(QUEUE_TOPIC, group, receipts, settlement, world.chance(50))).await;
        if !matches!(settled, Ok(Ok(stale)) if stale.is_empty()) {
            note_faults();
        }
    }
}
