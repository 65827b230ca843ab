//! `tmc store`, `tmc backup` and `tmc restore`.

use crate::data_source_commands::{MoveArgs, SchemaArgs};
use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use tmc_engine::{Clock, SystemClock};
use tmc_stores::log::{self, Affected, Copied, Folder, Loss, Report, Tuning};

#[derive(Args)]
pub struct DataFolder {
    /// The embedded store's folder
    #[arg(long, value_name = "DIR", default_value = "data")]
    data: PathBuf,
}

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Check every byte of a stopped store or a backup, and say what any damage affects
    Verify(DataFolder),
    /// Make a sound store of all that damage has left
    Repair {
        #[command(flatten)]
        folder: DataFolder,
        /// Do not ask before giving up on what is damaged
        #[arg(long, short)]
        yes: bool,
    },
    /// Print the SQL that makes a data source's tables
    Schema(SchemaArgs),
    /// Take streams to the data source that the configuration gives them, with their servers stopped
    Move(MoveArgs),
}

#[derive(Args)]
pub struct BackupArgs {
    /// A new or empty folder for the backup
    #[arg(value_name = "BACKUP")]
    target: PathBuf,
    #[command(flatten)]
    folder: DataFolder,
}

#[derive(Args)]
pub struct RestoreArgs {
    /// A folder that `tmc backup` made
    backup: PathBuf,
    #[command(flatten)]
    folder: DataFolder,
}

impl StoreCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            StoreCommand::Verify(folder) => match folder.examine()? {
                (_, report) if report.damage.is_empty() => Ok(()),
                _ => bail!("the store is damaged: restore a backup, or run `tmc store repair` to keep the rest"),
            },
            StoreCommand::Repair { folder, yes } => folder.repair(yes),
            StoreCommand::Schema(args) => args.run(),
            StoreCommand::Move(args) => args.run().await,
        }
    }
}

impl DataFolder {
    fn examine(&self) -> Result<(Arc<Folder>, Report)> {
        let disk = Arc::new(Folder::lock(&self.data)?);
        let report = log::verify(disk.clone())?;
        print(&report, &mut io::stdout().lock())?;
        Ok((disk, report))
    }

    fn repair(&self, is_confirmed: bool) -> Result<()> {
        let (disk, report) = self.examine()?;
        if report.damage.is_empty() {
            return Ok(());
        }
        if !is_confirmed && (report.has_unnamed_loss || !report.affected.is_empty()) {
            crate::cli::output::confirm("Give up on what is listed above, and keep the rest?")?;
        }
        log::repair(disk, Tuning::default())?;
        Ok(writeln!(io::stdout(), "The store is repaired. Any damaged segment is kept as *.log.damaged.")?)
    }
}

fn print(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Read {}, in {} segment files.", ByteSize(report.bytes), report.segments)?;
    if let Some((file, offset)) = &report.torn_tail {
        writeln!(out, "{file} ends at offset {offset} in a write that was never completed. The next start drops it.")?;
    }
    if report.damage.is_empty() {
        return writeln!(out, "No damage.");
    }
    for damage in &report.damage {
        writeln!(
            out,
            "{damage}{}",
            if damage.is_in_index() { " (an index, which is rebuilt from the log)" } else { "" }
        )?;
    }
    for affected in &report.affected {
        writeln!(out, "{}", describe(affected))?;
    }
    match (report.has_unnamed_loss, report.affected.is_empty()) {
        (true, _) => {
            writeln!(out, "Any transaction that lay wholly within the unreadable bytes is lost, and cannot be named.")
        }
        (false, true) => writeln!(out, "No transaction is affected."),
        (false, false) => writeln!(out, "No other transaction is affected."),
    }
}

fn describe(Affected { stream, seq, id, state, loss }: &Affected) -> String {
    let (id, state) = (
        id.as_ref().map_or("of unknown id".into(), |id| format!("{id:?}")),
        state.map_or("unknown", |state| state.name()),
    );
    let fate = match loss {
        Loss::Messages => format!("its messages are lost; its last known state is {state}"),
        Loss::LatestChange => format!("its latest change is lost, which leaves it {state}"),
        Loss::PerhapsLatestChange => format!("a later change may be lost, which leaves it {state}"),
    };
    format!("{stream}: transaction {id} (number {seq}): {fate}")
}

fn summary(copied: &Copied) -> String {
    format!("{}, as of {}", ByteSize(copied.bytes), crate::text::of_time(copied.taken_at))
}

impl BackupArgs {
    pub fn run(self) -> Result<()> {
        let copied = log::backup(&self.folder.data, &self.target, SystemClock.now())?;
        Ok(writeln!(io::stdout(), "{} holds a verified backup: {}.", self.target.display(), summary(&copied))?)
    }
}

impl RestoreArgs {
    pub fn run(self) -> Result<()> {
        let copied = log::restore(&self.backup, &self.folder.data)?;
        let caution =
            "What was prepared after that is not in it, and what was delivered after that is delivered again.";
        Ok(writeln!(io::stdout(), "{} is restored: {}.\n{caution}", self.folder.data.display(), summary(&copied))?)
    }
}
