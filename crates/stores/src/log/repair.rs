//! Telling what damage has affected, and making a sound store of all that is left.

use super::entry::{Entry, Spot, Subject};
use super::error::{Damage, LogError, Result};
use super::files::{CONFIGURATION, HEAD, segment_name, unfinished};
use super::head::Head;
use super::index::{Place, PlaceKey};
use super::segments::Segments;
use super::streams::set_row;
use super::survey::Survey;
use super::walk::{Step, Walk};
use super::writer::StreamBatch;
use super::{Disk, Log, Tuning};
use bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_engine::store::Batch;
use tmc_engine::{Salvage, StreamName};
use tmc_lifecycle::State;

#[derive(Debug, Default)]
pub struct Report {
    pub segments: usize,
    pub bytes: u64,
    pub damage: Vec<Damage>,
    /// Where the last segment ends in a write that was never completed, which is no damage.
    pub torn_tail: Option<(String, u32)>,
    pub affected: Vec<Affected>,
    /// Some bytes cannot even be told apart, so transactions that lay wholly within them are lost without a name.
    pub has_unnamed_loss: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Affected {
    pub stream: StreamName,
    pub seq: u64,
    /// If the messages are lost, this is read from the damaged entry and may itself be damaged.
    pub id: Option<String>,
    /// The state that is left, or was last known.
    pub state: Option<State>,
    pub loss: Loss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// Its messages are gone, and the transaction with them.
    Messages,
    /// It is back in an earlier state, so it may be checked or delivered again.
    LatestChange,
    /// It is unfinished, and the unreadable bytes may have held a change to it.
    PerhapsLatestChange,
}

/// Reads all of a store and changes nothing.
pub fn verify(disk: Arc<dyn Disk>) -> Result<Report> {
    Ok(assess(&Survey::take(disk)?)?.0)
}

/// Returns what [`verify`] would have. Damaged segments are kept, with `.damaged` added to their names.
pub fn repair(disk: Arc<dyn Disk>, tuning: Tuning) -> Result<Report> {
    let survey = Survey::take(disk.clone())?;
    if survey.is_backup {
        return Err(LogError::Refused(format!("{} is a backup, and is not changed", disk.describe(""))));
    }
    let (report, remains) = assess(&survey)?;
    let files = &survey.files;
    if let Some(remains) = remains {
        remains.copy_forward(&survey, tuning.clone())?;
        let is_damaged = |name: &String| report.damage.iter().any(|damage| damage.file == disk.describe(name));
        for name in
            survey.segments.iter().filter(|it| !it.is_missing).map(|it| segment_name(it.number)).filter(is_damaged)
        {
            files.rename(&name, &format!("{name}.damaged"))?;
        }
    }
    if report.damage.iter().any(Damage::is_in_configuration) {
        files.rename(CONFIGURATION, &format!("{CONFIGURATION}.damaged"))?;
    }
    for span in files.list()?.runs {
        let name = super::files::run_name(&span);
        if report.damage.iter().any(|damage| damage.file == disk.describe(&name)) {
            files.discard(&name);
        }
    }
    Log::open(disk, tuning, files.store_id)?;
    Ok(report)
}

fn assess(survey: &Survey) -> Result<(Report, Option<Remains>)> {
    let (segments, bytes, damage, torn_tail) =
        (survey.segments.len(), survey.bytes(), survey.damage.clone(), survey.torn_tail.clone());
    let report = Report { segments, bytes, damage, torn_tail, ..Report::default() };
    if report.damage.iter().all(|damage| damage.is_in_index() || damage.is_in_configuration()) {
        return Ok((report, None));
    }
    let remains = Remains::gather(survey)?;
    Ok((
        Report { affected: remains.affected(survey)?, has_unnamed_loss: remains.last_gap.is_some(), ..report },
        Some(remains),
    ))
}

/// All that can still be read, and where the rest was.
#[derive(Default)]
struct Remains {
    names: BTreeMap<u32, StreamName>,
    rows: BTreeMap<u32, BTreeMap<u64, Bytes>>,
    places: BTreeMap<PlaceKey, Place>,
    /// With the id that the damaged entry seems to have.
    bad_records: BTreeMap<PlaceKey, Option<String>>,
    bad_statuses: BTreeMap<PlaceKey, Spot>,
    last_gap: Option<Spot>,
}

impl Remains {
    fn gather(survey: &Survey) -> Result<Remains> {
        let mut remains = Remains::default();
        for segment in &survey.segments {
            if segment.is_missing {
                remains.last_gap = Some(Spot { segment: segment.number, ..Spot::default() });
                continue;
            }
            let file = survey.files.open(&segment_name(segment.number))?;
            let mut walk = Walk::new(&file, survey.files.store_id, segment.number, segment.end)?;
            while let Some(step) = walk.step()? {
                remains.take(step, segment.number);
            }
        }
        Ok(remains)
    }

    fn place(&mut self, key: PlaceKey) -> &mut Place {
        self.rows.entry(key.0).or_default();
        self.places.entry(key).or_insert_with(|| Place::new(key))
    }

    fn take(&mut self, step: Step, segment: u32) {
        match step {
            Step::Intact(_, Entry::Frame { .. }) => {}
            Step::Intact(_, Entry::Stream { stream, name }) => drop(self.names.insert(stream, name.into_owned())),
            Step::Intact(_, Entry::Row { stream, row }) => set_row(self.rows.entry(stream).or_default(), &row),
            Step::Intact(spot, Entry::Record { stream, seq, .. }) => self.place((stream, seq)).record = spot,
            Step::Intact(spot, Entry::Status { stream, seq, version }) => {
                self.place((stream, seq)).set_status(spot, version.expiry.map(|it| it.0))
            }
            Step::BadPayload(spot, label, payload) => match label.subject() {
                Subject::Record(seq) => {
                    let id = if let Some(Entry::Record { birth, .. }) = label.decode(payload) {
                        Some(birth.id.into())
                    } else {
                        None
                    };
                    self.bad_records.insert((label.stream, seq), id);
                    self.place((label.stream, seq));
                }
                Subject::Status(seq) => drop(self.bad_statuses.insert((label.stream, seq), spot)),
                Subject::Bookkeeping => {}
            },
            Step::Gap(range) => self.last_gap = Some(Spot { segment, offset: range.start, bytes: 0 }),
        }
    }

    fn name(&self, stream: u32) -> StreamName {
        self.names
            .get(&stream)
            .cloned()
            .unwrap_or_else(|| StreamName { app: "default".into(), stream: format!("lost-{stream}") })
    }

    fn loss(&self, key: PlaceKey, place: &Place) -> Option<Loss> {
        let follows_status = |spot: Option<&Spot>| spot.is_some_and(|spot| *spot > place.status);
        if !place.has_record() {
            // The last status of an expired transaction outlives its record, and is no loss.
            let may_have_expired = place.is_finished()
                && !self.bad_records.contains_key(&key)
                && self.last_gap.is_none_or(|gap| gap > place.status);
            (!may_have_expired).then_some(Loss::Messages)
        } else if place.status.segment == 0 || follows_status(self.bad_statuses.get(&key)) {
            Some(Loss::LatestChange)
        } else {
            (!place.is_finished() && follows_status(self.last_gap.as_ref())).then_some(Loss::PerhapsLatestChange)
        }
    }

    fn affected(&self, survey: &Survey) -> Result<Vec<Affected>> {
        let (segments, mut affected) = (Segments::new(survey.files.clone()), Vec::new());
        for (&key, place) in &self.places {
            let Some(loss) = self.loss(key, place) else { continue };
            let Parts { id, status, .. } = Parts::read(&segments, place)?;
            let state =
                status.and_then(|status| Salvage::state_of(&status)).or(place.has_record().then_some(State::Prepared));
            affected.push(Affected {
                stream: self.name(key.0),
                seq: key.1,
                id: id.or(self.bad_records.get(&key).cloned().flatten()),
                state,
                loss,
            });
        }
        Ok(affected)
    }

    /// Writes every transaction again into new segments. They take the old ones' place when the head is renamed.
    fn copy_forward(&self, survey: &Survey, tuning: Tuning) -> Result<()> {
        let (files, last) = (&survey.files, survey.segments.last());
        let head = Head {
            synced: last.map_or(0, |last| last.end),
            ..Head::new(files.store_id, last.map_or(1, |last| last.number + 1))
        };
        // While this file is there, the half-written segments cannot be taken for the log's continuation.
        let head_file = files.create(&unfinished(HEAD))?;
        files.sync()?;
        let log = Log::begin(files.clone(), tuning, head, head_file)?;
        let mut writer = log.writer.lock();
        for (&stream, rows) in &self.rows {
            let (mut salvage, mut batch) = (Salvage::new(rows.clone()), Batch::default());
            let mut undeclared = Some(self.name(stream));
            let mut write = |batch: Batch| {
                log.append(&mut writer, &[StreamBatch { stream, undeclared: undeclared.take(), batch: &batch }][..])?;
                log.end_segment_if_full(&mut writer);
                Ok::<(), LogError>(())
            };
            for (&(_, seq), place) in self.places.range((stream, 0)..=(stream, u64::MAX)) {
                let Parts { record, status, .. } = Parts::read(&log.segments, place)?;
                salvage.keep(seq, record.as_deref(), status.as_deref(), &mut batch);
                if batch.size() > 1 << 20 {
                    write(std::mem::take(&mut batch))?;
                }
            }
            batch.rows = salvage.into_rows();
            write(batch)?;
        }
        log.sync_head(&mut writer)?;
        files.rename(&unfinished(HEAD), HEAD)
    }
}

#[derive(Default)]
struct Parts {
    id: Option<String>,
    record: Option<Vec<u8>>,
    status: Option<Vec<u8>>,
}

impl Parts {
    fn read(segments: &Segments, place: &Place) -> Result<Parts> {
        let mut parts = Parts::default();
        for spot in [place.record, place.status].into_iter().filter(|spot| spot.segment != 0) {
            match segments.read(spot, &mut Bytes::new())? {
                Entry::Record { birth, .. } => {
                    (parts.id, parts.record) = (Some(birth.id.into()), Some(birth.record.into()))
                }
                Entry::Status { version, .. } => parts.status = Some(version.status.into()),
                _ => {}
            }
        }
        Ok(parts)
    }
}
