//! Order by key (G8). A message that is held back is dropped from its lane's window, so that it takes no room from
//! others, and is put back when something ahead of it leaves.

use super::StreamState;
use super::reads::{READ_AHEAD, Reader, Reads};
use super::window::{Front, Window};
use crate::marks::{KeyHash, Line, due_mark};
use crate::store::Mark;
use foldhash::HashMap;
use tmc_lifecycle::LaneId;

const LINE_WINDOW: usize = 32;

/// The fronts of the lines that were needed lately.
pub struct Lines {
    windows: HashMap<Line, Window>,
    capacity: usize,
    kept: usize,
}

/// The store must be read first, and the read was asked for.
pub struct MustRead;

impl Lines {
    pub fn new(window: usize) -> Lines {
        Lines { windows: HashMap::default(), capacity: window.min(LINE_WINDOW), kept: 8 * window }
    }

    pub fn window(&mut self, line: Line) -> Option<&mut Window> {
        self.windows.get_mut(&line)
    }

    fn first(&mut self, line: Line, reads: &mut Reads) -> Result<Option<Mark>, MustRead> {
        match self.windows.entry(line).or_insert_with(|| Window::new(line.range(), self.capacity)).front() {
            Front::Mark(mark) => Ok(Some(mark)),
            Front::Empty => Ok(None),
            Front::Unread(scan) => {
                reads.scan(Reader::Line(line), scan);
                Err(MustRead)
            }
        }
    }

    /// Whether an earlier message of this key, or an earlier undecided transaction, holds this one back.
    pub fn hold_back(&mut self, key: KeyHash, lane: LaneId, mark: &Mark, reads: &mut Reads) -> Result<bool, MustRead> {
        let undecided = self.first(Line { key, lane: None }, reads);
        let on_lane = self.first(Line { key, lane: Some(lane) }, reads);
        Ok([undecided?, on_lane?].into_iter().flatten().any(|first| (first.seq, first.item) < (mark.seq, mark.item)))
    }

    pub fn trim(&mut self) {
        if self.windows.len() > self.kept {
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        self.windows = HashMap::default();
    }
}

impl StreamState {
    /// Puts the first message of each unblocked key back in the lane's window. Returns whether any key is left.
    pub(super) fn recall_unblocked(&mut self, lane: LaneId, reads: &mut Reads) -> bool {
        let (courier, mut asked) = (&mut self.couriers[lane], 0);
        courier.unblocked.retain(|&key| {
            if asked == READ_AHEAD {
                return true;
            }
            match self.lines.first(Line { key, lane: Some(lane) }, reads) {
                Ok(None) => return false,
                Ok(Some(first)) if self.cache.knows(first.seq) => {
                    let delivery = self.cache.get(first.seq).and_then(|found| found.status.delivery(first.item, lane));
                    if let Some(mark) = delivery.and_then(|delivery| due_mark(first.seq, delivery)) {
                        courier.due.insert(mark);
                    }
                    return false;
                }
                Ok(Some(first)) => reads.load(first.seq),
                Err(MustRead) => {}
            }
            asked += 1;
            true
        });
        !courier.unblocked.is_empty()
    }
}
