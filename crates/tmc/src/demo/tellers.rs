//! The producers, some of which come to a bad end.

use super::bank::{ACCOUNTS, ALL_MONEY, SendingBank, Transfer};
use super::{FENCE, TOPIC};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tmc_client::{Client, Message, OrRollBack, Producer, Transaction, TransactionError};
use tokio::sync::Notify;

const CHECK_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fate {
    Committed,
    RolledBack,
    VanishedBeforeCommit,
    VanishedAfterCommit,
}

/// Makes transfers one after another. When it vanishes, another takes its place on a new connection.
pub async fn work(client: Client, bank: Arc<Mutex<SendingBank>>, transfers: usize) -> anyhow::Result<Vec<Fate>> {
    let (mut producer, mut fates) = (None, Vec::new());
    for _ in 0..transfers {
        let connected = match producer.take() {
            Some(connected) => connected,
            None => client.producer().fence(FENCE).connect().await?,
        };
        let fate = attempt(&connected, &bank).await?;
        producer = matches!(fate, Fate::Committed | Fate::RolledBack).then_some(connected);
        fates.push(fate);
    }
    Ok(fates)
}

async fn attempt(producer: &Producer, bank: &Mutex<SendingBank>) -> anyhow::Result<Fate> {
    let planned = match fastrand::u8(..100) {
        0..10 => Fate::RolledBack,
        10..14 => Fate::VanishedBeforeCommit,
        14..18 => Fate::VanishedAfterCommit,
        _ => Fate::Committed,
    };
    let amount = if planned == Fate::RolledBack { ALL_MONEY } else { fastrand::u64(1..=100) };
    let transfer = Transfer { from: fastrand::usize(..ACCOUNTS), to: fastrand::usize(..ACCOUNTS), amount };
    let transaction = Transaction::new(Message::new(TOPIC, serde_json::to_vec(&transfer)?)).check_after(CHECK_AFTER);

    let vanished = Notify::new();
    let vanish_if = async |fate| {
        if planned == fate {
            vanished.notify_one();
            std::future::pending().await
        }
    };
    let transferring = producer.transaction(transaction, |id| async {
        vanish_if(Fate::VanishedBeforeCommit).await;
        bank.lock().debit(id, transfer).or_roll_back()?;
        vanish_if(Fate::VanishedAfterCommit).await;
        Ok(())
    });
    tokio::select! {
        () = vanished.notified() => Ok(planned),
        result = transferring => match result {
            Ok(_) => Ok(Fate::Committed),
            Err(TransactionError::RolledBack { .. }) => Ok(Fate::RolledBack),
            Err(error) => Err(error.into()),
        },
    }
}
