use crate::store::{Direction, Mark, Scan};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use tmc_lifecycle::Time;

/// The front of a stored list. It holds every mark below its horizon that has not been taken, and none beyond. While
/// the list is short that is all of it, and the store is never read; a long one is read back a page at a time.
pub struct Window {
    range: RangeInclusive<Mark>,
    marks: VecDeque<Mark>,
    /// `None` when nothing lies beyond.
    horizon: Option<Mark>,
    pub capacity: usize,
}

pub enum Front {
    Mark(Mark),
    /// Only the store knows.
    Unread(Scan),
    Empty,
}

impl Window {
    pub fn new(range: RangeInclusive<Mark>, capacity: usize) -> Window {
        Window { horizon: Some(*range.start()), range, marks: VecDeque::new(), capacity }
    }

    /// For a list that is known to have no marks.
    pub fn assume_empty(&mut self) {
        self.horizon = None;
    }

    /// Starts again from the store, taken marks included.
    pub fn reset(&mut self) {
        *self = Window::new(self.range.clone(), self.capacity);
    }

    fn is_beyond(&self, mark: &Mark) -> bool {
        self.horizon.as_ref().is_some_and(|horizon| mark >= horizon)
    }

    pub fn insert(&mut self, mark: Mark) {
        if self.is_beyond(&mark) {
            return;
        }
        if self.marks.back().is_none_or(|last| *last < mark) {
            self.marks.push_back(mark);
        } else if let Err(at) = self.marks.binary_search(&mark) {
            self.marks.insert(at, mark);
        }
        if self.marks.len() > self.capacity {
            self.horizon = self.marks.pop_back();
        }
    }

    pub fn remove(&mut self, mark: &Mark) {
        match self.marks.front() {
            Some(first) if first == mark => drop(self.marks.pop_front()),
            Some(first) if first < mark && !self.is_beyond(mark) => {
                if let Ok(at) = self.marks.binary_search(mark) {
                    self.marks.remove(at);
                }
            }
            _ => {}
        }
    }

    pub fn front(&self) -> Front {
        match (self.marks.front(), self.horizon) {
            (Some(&mark), _) => Front::Mark(mark),
            (None, None) => Front::Empty,
            (None, Some(horizon)) => Front::Unread(Scan {
                range: horizon..=*self.range.end(),
                direction: Direction::Ascending,
                limit: self.capacity,
            }),
        }
    }

    /// Takes the answer to the scan that [`Window::front`] asked for. Marks may have been put back since.
    pub fn fill(&mut self, scan: &Scan, page: Vec<Mark>) {
        if self.horizon == Some(*scan.range.start()) {
            let last = page.last().filter(|_| page.len() == self.capacity);
            self.horizon = last.map(|last| Mark { item: last.item + 1, ..*last });
            self.marks.extend(page);
        }
    }

    /// For a list ordered by time: nothing in it is earlier than this.
    pub fn earliest(&self) -> Time {
        self.marks.front().or(self.horizon.as_ref()).map_or(Time::MAX, |mark| Time(mark.position))
    }

    /// The front of a list ordered by time, as far as `time`.
    pub fn front_until(&self, time: Time) -> Front {
        if self.earliest() <= time { self.front() } else { Front::Empty }
    }

    /// The marks in memory as far as `time`.
    pub fn until(&self, time: Time) -> impl DoubleEndedIterator<Item = &Mark> {
        self.marks.range(..self.marks.partition_point(|mark| mark.position <= time.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_that_is_put_back_while_the_next_page_is_read_stays() {
        let (mut window, mark) =
            (Window::new(Mark::range(0, 0..=9), 2), |position| Mark { position, ..Mark::default() });
        for page in [[1, 2], [3, 4]] {
            window.until(Time::MAX).copied().collect::<Vec<_>>().iter().for_each(|taken| window.remove(taken));
            let Front::Unread(scan) = window.front() else { panic!("the window is used up") };
            window.insert(mark(2));
            window.fill(&scan, page.map(mark).into());
        }
        assert!(window.until(Time::MAX).eq(&[2, 3, 4].map(mark)));
    }
}
