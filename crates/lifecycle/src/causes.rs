//! Why messages are dead, in words that many of them share.

use crate::{Action, Delivery, DeliveryState, Happening, Transaction};

const MARKED_DEAD: &str = "an operator marked it dead";
const UNRECORDED: &str = "no error is on record";
/// A status such as 422 is shorter, and tells causes apart.
const SHORTEST_ID: usize = 4;
/// As `ORA-00001`. Two causes in one row would be discarded together.
const LONGEST_CODE: usize = 9;

impl Transaction {
    /// The deliveries that are dead, each with its cause.
    pub fn dead_deliveries(&self) -> impl Iterator<Item = (&Delivery, String)> {
        let dead = self.status.deliveries.iter().filter(|delivery| delivery.state == DeliveryState::Dead);
        dead.map(|delivery| (delivery, self.cause_of(delivery)))
    }

    fn cause_of(&self, delivery: &Delivery) -> String {
        let is_it = |message, lane| (message, lane) == (delivery.message, delivery.lane);
        let cause = self.status.events.iter().rev().find_map(|event| match &event.what {
            Happening::Failed { message, lane, error, .. } if is_it(*message, *lane) => Some(without_ids(error)),
            Happening::Operated { action: Action::MarkDead, .. } if event.last_at == delivery.at => {
                Some(MARKED_DEAD.into())
            }
            _ => None,
        });
        cause.filter(|cause| !cause.is_empty()).unwrap_or_else(|| UNRECORDED.into())
    }
}

/// Errors that differ only in an id, a time or white space become the same.
fn without_ids(error: &str) -> String {
    let is_of_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    let mut cause = String::with_capacity(error.len());
    for piece in error.split_whitespace().collect::<Vec<_>>().join(" ").split_inclusive(|it| !is_of_word(it)) {
        let word = piece.trim_end_matches(|it| !is_of_word(it));
        let is_code = word.len() <= LONGEST_CODE && word.starts_with(|it: char| it.is_ascii_uppercase());
        let is_id = !is_code && word.len() >= SHORTEST_ID && word.bytes().any(|byte| byte.is_ascii_digit());
        cause.extend([if is_id { "…" } else { word }, &piece[word.len()..]]);
    }
    cause
}

#[cfg(test)]
mod tests {
    #[test]
    fn ids_go_and_statuses_stay() {
        for (error, cause) in [
            ("HTTP 422: order 8812 is unknown", "HTTP 422: order … is unknown"),
            (" no\r\n row  3f2a-77c1-aa, sorry ", "no row …, sorry"),
            ("订单88120不存在", "订单…不存在"),
            ("ORA-00001 and E2002 in ORDER-88120", "ORA-00001 and E2002 in …"),
            ("", ""),
        ] {
            assert_eq!(super::without_ids(error), cause);
        }
    }
}
