//! Connections between nodes, which stall while either end is frozen or cut off.

use super::Condition;
use crate::sim::world::World;
use async_trait::async_trait;
use std::io;
use std::sync::Arc;
use tmc_engine::{Connection, Network};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf, duplex, split};

const BUFFER_BYTES: usize = 16 << 10;

pub struct Wires {
    pub world: Arc<World>,
    pub from: usize,
}

#[async_trait]
impl Network for Wires {
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Connection>> {
        let (world, ends) = (self.world.clone(), [self.from, address.parse().map_err(io::Error::other)?]);
        let ((guest, near), (far, host)) = (duplex(BUFFER_BYTES), duplex(BUFFER_BYTES));
        {
            let mut running = world.place(ends[1]).running.lock();
            let running = running.as_mut().ok_or(io::ErrorKind::ConnectionRefused)?;
            let engine = running.engine.clone();
            running.guests.spawn(async move { engine.host(host).await });
        }
        tokio::spawn(async move {
            let ((from_guest, to_guest), (from_host, to_host)) = (split(near), split(far));
            tokio::join!(pass(&world, ends, from_guest, to_host), pass(&world, ends, from_host, to_guest))
        });
        Ok(Box::new(guest))
    }

    fn nonce(&self) -> [u8; 16] {
        u128::from(self.world.pick(0..u64::MAX)).to_le_bytes()
    }
}

async fn pass(
    world: &World,
    ends: [usize; 2],
    mut from: ReadHalf<DuplexStream>,
    mut to: WriteHalf<DuplexStream>,
) -> io::Result<()> {
    let is_stalled = |end| matches!(world.place(end).condition(), Condition::Frozen | Condition::CutFromPeers);
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = from.read(&mut buffer).await?;
        world.pause(0..3).await;
        while ends.into_iter().any(is_stalled) {
            world.pause(20..100).await;
        }
        if length == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..length]).await?;
    }
}
