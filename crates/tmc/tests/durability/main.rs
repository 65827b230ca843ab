//! The real binary on a real disk: kills, damage, backups and a disk that fills.

mod kills;
mod load;
mod tools;

const TMC: &str = env!("CARGO_BIN_EXE_tmc");
