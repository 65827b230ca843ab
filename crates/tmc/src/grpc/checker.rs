//! A session's producer as one of its stream's checkers.

use crate::{api, text};
use async_trait::async_trait;
use itertools::Itertools;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tmc_engine::{AttachedChecker, Checker, Stream, StreamName};
use tmc_lifecycle::{Answer, Record};
use tmc_proto as pb;
use tokio::sync::{mpsc, oneshot};

/// More than the engine has open at once, so it fills only when the client has stopped reading.
const UNSENT_CHECKS: usize = 16;

/// The session's end. Dropping it fails the open check-backs at once.
pub struct SessionChecker {
    questions: Arc<Questions>,
    unsent: mpsc::Receiver<pb::CheckBack>,
    _attached: AttachedChecker,
}

/// The engine's end.
struct Questions {
    with_messages: bool,
    unsent: mpsc::Sender<pb::CheckBack>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    last_number: u64,
    answers: HashMap<u64, oneshot::Sender<pb::CheckAnswer>>,
    /// A check-back timed out, and nothing has been answered since.
    silent: bool,
}

impl SessionChecker {
    pub fn attach(stream: &Stream, with_messages: bool) -> SessionChecker {
        let (sender, unsent) = mpsc::channel(UNSENT_CHECKS);
        let questions = Arc::new(Questions { with_messages, unsent: sender, open: Mutex::default() });
        SessionChecker { _attached: stream.attach_checker(questions.clone()), questions, unsent }
    }

    pub async fn next_check(&mut self) -> Option<pb::CheckBack> {
        self.unsent.recv().await
    }

    pub fn answered(&self, answer: pb::CheckAnswer) {
        self.questions.answered(answer);
    }
}

impl Drop for SessionChecker {
    fn drop(&mut self) {
        self.unsent.close();
        self.questions.open.lock().answers.clear();
    }
}

impl Questions {
    fn ask(&self, records: &[Arc<Record>]) -> Result<oneshot::Receiver<pb::CheckAnswer>, &'static str> {
        let transactions = records.iter().map(|record| self.undecided(record)).collect();
        let mut open = self.open.lock();
        let asked = open.answers.len();
        open.answers.retain(|_, asker| !asker.is_closed());
        open.silent |= open.answers.len() < asked;
        // The engine has few check-backs open at once, and a silent producer must not tie up all of them.
        if open.silent && !open.answers.is_empty() {
            return Err("the producer has stopped answering check-backs");
        }
        open.last_number += 1;
        let (number, (asker, answer)) = (open.last_number, oneshot::channel());
        self.unsent
            .try_send(pb::CheckBack { number, transactions })
            .map_err(|_| "the producer's session is not read")?;
        open.answers.insert(number, asker);
        Ok(answer)
    }

    fn answered(&self, answer: pb::CheckAnswer) {
        let mut open = self.open.lock();
        open.silent = false;
        if let Some(asker) = open.answers.remove(&answer.number) {
            let _ = asker.send(answer);
        }
    }

    fn undecided(&self, record: &Record) -> pb::Undecided {
        let content = &record.content;
        pb::Undecided {
            id: content.id.clone(),
            business_key: content.business_key.clone(),
            origin: content.origin.clone(),
            fence: content.fence.clone(),
            prepared_at: text::of_time(record.prepared_at),
            topics: content.messages.iter().map(|message| &message.topic).unique().cloned().collect(),
            messages: content.messages.iter().filter(|_| self.with_messages).map(api::message).collect(),
        }
    }
}

#[async_trait]
impl Checker for Questions {
    async fn check(&self, _: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        let answer = self.ask(records)?.await.map_err(|_| "the producer's session ended")?;
        let pb::CheckAnswer { commit, rollback, fenced, error, .. } = answer;
        match error {
            Some(error) => Err(format!("the producer's checker failed: {error:.300}")),
            None => {
                let (commit, rollback) = (commit.into_iter().collect(), rollback.into_iter().collect());
                Ok(Answer { commit, rollback, fenced, ..Answer::default() })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_time_out_only_one_check_back_at_a_time_waits_for_the_producer() {
        let (unsent, _unread) = mpsc::channel(UNSENT_CHECKS);
        let questions = Questions { with_messages: false, unsent, open: Mutex::default() };
        let timed_out = [questions.ask(&[]).unwrap(), questions.ask(&[]).unwrap()];
        drop(timed_out);
        let mut probe = questions.ask(&[]).unwrap();
        assert!(questions.ask(&[]).is_err());

        questions.answered(pb::CheckAnswer { number: 3, ..Default::default() });
        assert!(probe.try_recv().is_ok());
        assert!([questions.ask(&[]), questions.ask(&[])].iter().all(Result::is_ok));
    }
}
