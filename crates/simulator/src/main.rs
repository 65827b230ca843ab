use clap::Parser;
use std::process::ExitCode;
use tmc_simulator::{Setup, Tally, simulate};

/// Simulates seeds until one breaks a guarantee.
#[derive(Parser)]
struct Arguments {
    #[arg(long, value_enum, default_value_t = Setup::Embedded)]
    setup: Setup,
    /// The first seed. To replay one, give it here with `--seeds 1`.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
}

fn main() -> ExitCode {
    let Arguments { setup, from, seeds } = Arguments::parse();
    let mut tally = Tally::default();
    for seed in (from..).take(seeds as usize) {
        let run = simulate(setup, seed, None);
        if let Some(failure) = run.failure() {
            eprintln!("{failure}");
            return ExitCode::FAILURE;
        }
        tally.add(&run.tally);
        if (seed + 1) % 5000 == 0 {
            eprintln!("reached seed {seed}");
        }
    }
    println!("{seeds} seeds kept every guarantee\n{tally}");
    ExitCode::SUCCESS
}
