//! What dispatch has to read from the store before it can go on.

use super::StreamState;
use super::window::{Front, Window};
use crate::marks::Line;
use crate::store::{Loaded, Mark, Scan};
use foldhash::HashSet;
use tmc_lifecycle::{LaneId, Time};

/// Names a window.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reader {
    Checks(usize),
    Doubts,
    Rereads,
    Due(LaneId),
    Unread(LaneId),
    Line(Line),
}

#[derive(Default)]
pub struct Reads {
    pub seqs: Vec<u64>,
    pub scans: Vec<Scan>,
    scanned_for: Vec<Reader>,
    seqs_asked: HashSet<u64>,
    readers_asked: HashSet<Reader>,
}

impl Reads {
    pub fn is_empty(&self) -> bool {
        self.seqs.is_empty() && self.scans.is_empty()
    }

    pub(super) fn load(&mut self, seq: u64) {
        if self.seqs_asked.insert(seq) {
            self.seqs.push(seq);
        }
    }

    pub(super) fn scan(&mut self, reader: Reader, scan: Scan) {
        if self.readers_asked.insert(reader) {
            self.scanned_for.push(reader);
            self.scans.push(scan);
        }
    }
}

impl StreamState {
    pub(super) fn window(&mut self, reader: Reader) -> Option<&mut Window> {
        match reader {
            Reader::Checks(desk) => Some(self.checks.window(desk)),
            Reader::Doubts => Some(&mut self.doubts),
            Reader::Rereads => Some(&mut self.rereads),
            Reader::Due(lane) => Some(&mut self.couriers[lane].due),
            Reader::Unread(lane) => self.couriers[lane].consumers.unread.as_mut().map(|(window, _)| window),
            Reader::Line(line) => self.lines.window(line),
        }
    }

    /// Takes the first mark of a list, as far as `until`, once its transaction is in memory or known to be gone.
    /// Otherwise asks for what is missing, for the marks behind it too.
    pub(super) fn take_front(&mut self, reader: Reader, until: Time, reads: &mut Reads) -> Taken {
        let Some(window) = self.window(reader) else { return Taken::Nothing };
        let mark = match window.front_until(until) {
            Front::Empty => return Taken::Nothing,
            Front::Unread(scan) => {
                reads.scan(reader, scan);
                return Taken::MustRead;
            }
            Front::Mark(mark) => mark,
        };
        let known = self.cache.knows(mark.seq);
        let Some(window) = self.window(reader) else { return Taken::Nothing };
        if known {
            window.remove(&mark);
            return Taken::Mark(mark);
        }
        let ahead: Vec<u64> = window.until(until).take(READ_AHEAD).map(|mark| mark.seq).collect();
        ahead.into_iter().filter(|&seq| !self.cache.knows(seq)).for_each(|seq| reads.load(seq));
        Taken::MustRead
    }

    pub fn scanned(&mut self, reads: &Reads, pages: Vec<Vec<Mark>>) {
        for ((&reader, scan), page) in reads.scanned_for.iter().zip(&reads.scans).zip(pages) {
            if let Some(window) = self.window(reader) {
                window.fill(scan, page);
            }
        }
    }

    /// A transaction that cannot be read is passed over, with an error in the log. Its marks stay in the store.
    pub fn loaded(&mut self, seqs: &[u64], loaded: Vec<Loaded>, now: Time) {
        for (&seq, loaded) in seqs.iter().zip(loaded) {
            if !self.admit_loaded(loaded, false, now).unwrap_or(false) {
                self.cache.note_gone(seq);
            }
        }
    }
}

pub const READ_AHEAD: usize = 2048;

pub enum Taken {
    Mark(Mark),
    MustRead,
    Nothing,
}
