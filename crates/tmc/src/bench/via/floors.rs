//! What no server can beat: one sync and one round trip.

use super::only_body;
use crate::bench::load::Caller;
use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::FileExt;
use tmc_proto::NewTransaction;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const FILE_BYTES: u64 = 16 << 20;
/// The file is written a page at a time, since Linux may cache a larger write as one unit and sync all of it each time.
const PAGE: [u8; 4096] = [0; 4096];

/// Appends to a file whose blocks exist already, so that a sync writes no metadata.
pub struct Disk {
    file: File,
    offset: u64,
}

impl Disk {
    pub fn new(body_bytes: u64) -> anyhow::Result<Disk> {
        let mut file = tempfile::tempfile()?;
        (0..FILE_BYTES + body_bytes).step_by(PAGE.len()).try_for_each(|_| file.write_all(&PAGE))?;
        file.sync_all()?;
        Ok(Disk { file, offset: 0 })
    }
}

impl Caller for Disk {
    async fn prepare(&mut self, drafts: &mut Vec<NewTransaction>) -> anyhow::Result<()> {
        let (_, body) = only_body(drafts)?;
        // It blocks the thread, since a hand-over to another would be measured too.
        self.file.write_all_at(&body, self.offset)?;
        self.file.sync_data()?;
        self.offset = (self.offset + body.len() as u64) % FILE_BYTES;
        Ok(())
    }

    async fn commit(&mut self, _ids: &[String]) -> anyhow::Result<()> {
        tokio::task::yield_now().await;
        Ok(())
    }
}

/// Talks to a thread that echoes.
pub struct Loopback(TcpStream);

impl Loopback {
    pub fn new(body_bytes: usize) -> anyhow::Result<Loopback> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (near, (mut far, _)) = (std::net::TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
        far.set_nodelay(true)?;
        near.set_nodelay(true)?;
        near.set_nonblocking(true)?;
        std::thread::Builder::new().spawn(move || {
            let mut body = vec![0; body_bytes];
            while far.read_exact(&mut body).and_then(|()| far.write_all(&body)).is_ok() {}
        })?;
        Ok(Loopback(TcpStream::from_std(near)?))
    }
}

impl Caller for Loopback {
    async fn prepare(&mut self, drafts: &mut Vec<NewTransaction>) -> anyhow::Result<()> {
        let (_, mut body) = only_body(drafts)?;
        self.0.write_all(&body).await?;
        self.0.read_exact(&mut body).await?;
        Ok(())
    }
}
