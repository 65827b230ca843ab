//! Two banks in memory. A lock stands for a database transaction.

use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use tmc_client::Verdict;

pub const ACCOUNTS: usize = 20;
const OPENING_BALANCE: u64 = 10_000;
pub const ALL_MONEY: u64 = ACCOUNTS as u64 * OPENING_BALANCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub from: usize,
    pub to: usize,
    pub amount: u64,
}

pub struct SendingBank {
    balances: [u64; ACCOUNTS],
    /// By transaction id: the transfer that committed, or the marker of a check-back that came first.
    fence: HashMap<String, Option<Transfer>>,
}

impl SendingBank {
    pub fn new() -> SendingBank {
        SendingBank { balances: [OPENING_BALANCE; ACCOUNTS], fence: HashMap::new() }
    }

    /// Takes the money and writes the fence row, both or neither.
    pub fn debit(&mut self, id: String, transfer: Transfer) -> Result<(), &'static str> {
        if self.fence.contains_key(&id) {
            return Err("a check-back has rolled it back");
        }
        let balance = &mut self.balances[transfer.from];
        *balance = balance.checked_sub(transfer.amount).ok_or("the funds are short")?;
        self.fence.insert(id, Some(transfer));
        Ok(())
    }

    /// Leaves a marker if there is no row, so that the transfer can no longer commit.
    pub fn check(&mut self, id: &str) -> Verdict {
        if self.fence.entry(id.into()).or_default().is_some() { Verdict::Commit } else { Verdict::Rollback }
    }

    pub fn debits(&self) -> HashMap<String, Transfer> {
        self.fence.iter().filter_map(|(id, transfer)| Some((id.clone(), (*transfer)?))).collect()
    }

    pub fn money(&self) -> u64 {
        self.balances.iter().sum()
    }
}

#[derive(Default)]
pub struct ReceivingBank {
    balances: HashMap<usize, u64>,
    /// By transaction id, so that a duplicate is not paid twice.
    pub credits: HashMap<String, Transfer>,
}

impl ReceivingBank {
    pub fn credit(&mut self, id: &str, transfer: Transfer) {
        if self.credits.insert(id.into(), transfer).is_none() {
            *self.balances.entry(transfer.to).or_default() += transfer.amount;
        }
    }

    pub fn money(&self) -> u64 {
        self.balances.values().sum()
    }
}
