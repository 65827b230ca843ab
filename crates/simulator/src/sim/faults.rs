//! Breaks something every moment or so, mends it later, and restarts the server when it is down.

use super::node::ROUTES;
use super::producers::CALL_TIMEOUT;
use super::world::{DISK_BYTES, Health, LATE_GROUP, QUEUE_TOPIC, Weather, World};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tmc_engine::{JobRequest, Task};
use tmc_lifecycle::{Actor, Time};

const HEALTHS: [Health; 4] = [Health::Good, Health::Good, Health::Flaky, Health::Down];

pub fn operator() -> Actor {
    Actor { name: "operator".into(), reason: None }
}

pub async fn make_trouble(world: &Arc<World>) {
    while world.now() < world.calm_at {
        world.pause(20..400).await;
        if world.scenario.has_faults {
            restart_if_down(world).await;
            break_something(world).await;
        }
    }
    calm_down(world);
    if world.scenario.has_faults {
        crash(world).await;
    }
}

pub fn calm_down(world: &World) {
    *world.weather.lock() = Weather::default();
    world.is_calm.store(true, Ordering::Relaxed);
    world.disk.lock().heal();
}

async fn break_something(world: &Arc<World>) {
    let disk = world.disk.lock().clone();
    match world.pick(0..24) {
        0 => crash(world).await,
        1 | 2 => disk.die_after(world.pick(0..60) as u32),
        3 => {
            world.count("failed syncs");
            disk.fail_sync_after(world.pick(0..6) as u32);
        }
        4 => {
            world.count("full disks");
            disk.leave_free(world.choose(&[0, 700, DISK_BYTES / 16]));
        }
        5..=8 => disk.heal(),
        9 => {
            world.count("clean stops");
            world.stop_node().await;
        }
        10 | 11 => world.reconfigure_node().await,
        _ => change_weather(world).await,
    }
}

/// The faults that lie outside the server.
pub async fn change_weather(world: &World) {
    match world.pick(0..14) {
        0 | 1 => world.weather.lock().network_is_bad = world.chance(50),
        2 | 3 => world.weather.lock().consumers_are_bad = world.chance(50),
        4 | 5 => world.weather.lock().checker = world.choose(&HEALTHS),
        6..=9 => drop(world.weather.lock().routes.insert(world.choose(&ROUTES), world.choose(&HEALTHS))),
        10 | 11 => drop(tokio::time::timeout(CALL_TIMEOUT, meddle(world)).await),
        _ => {}
    }
}

/// What an operator may do at any time without breaking a guarantee.
async fn meddle(world: &World) {
    let Some(stream) = world.stream(world.pick(0..world.sites.len() as u64) as usize) else { return };
    let replay = JobRequest { since: Some(Time(world.now().0 - 500)), ..JobRequest::new(Task::Replay, operator()) };
    let done = match world.pick(0..5) {
        0 => stream.start_job(JobRequest::new(Task::ResendDead, operator())).await.map(drop),
        1 => stream.start_job(replay).await.map(drop),
        2 => stream.set_paused(world.choose(&["all", "work/queue", LATE_GROUP]), world.chance(50), operator()).await,
        3 => stream.rewind_group(QUEUE_TOPIC, "late", Time::ZERO, operator()).await,
        _ => stream.delete_group(QUEUE_TOPIC, "late", operator()).await.map(drop),
    };
    if done.is_ok() {
        world.count("operators' actions");
    }
}

async fn restart_if_down(world: &Arc<World>) {
    if world.node.lock().is_none() || (world.disk.lock().needs_restart() && world.chance(60)) {
        crash(world).await;
    }
}

async fn crash(world: &Arc<World>) {
    world.kill_node();
    let (old, loses_power) = (world.disk.lock().clone(), world.chance(60));
    world.count(if loses_power { "power losses" } else { "kills" });
    let disk = if loses_power { old.lose_power() } else { old.restart() };
    world.pause(0..200).await;
    if world.mishap(20) {
        disk.die_after(world.pick(0..40) as u32);
    }
    *world.disk.lock() = disk;
    world.start_node().await;
}
