//! Writing a metric for each of some subjects, such as streams or routes.

use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use std::fmt::Result;
use tmc_engine::{Histogram, LATENCY_BOUNDS_MICROS};

pub type Labels<'a> = Vec<(&'static str, &'a str)>;

pub struct Families<'a, 'e, T> {
    pub out: &'a mut DescriptorEncoder<'e>,
    pub subjects: Vec<(Labels<'a>, T)>,
}

impl<'a, 'e, T> Families<'a, 'e, T> {
    pub fn of(out: &'a mut DescriptorEncoder<'e>, subjects: impl IntoIterator<Item = (Labels<'a>, T)>) -> Self {
        Families { out, subjects: subjects.into_iter().collect() }
    }

    pub fn gauge(&mut self, name: &str, help: &str, read: impl Fn(&T) -> u64) -> Result {
        self.write((name, help, MetricType::Gauge), |it| Some(read(it)), |mut out, value| out.encode_gauge(&value))
    }

    pub fn seconds(&mut self, name: &str, help: &str, read: impl Fn(&T) -> f64) -> Result {
        self.write((name, help, MetricType::Gauge), |it| Some(read(it)), |mut out, value| out.encode_gauge(&value))
    }

    pub fn counter(&mut self, name: &str, help: &str, read: impl Fn(&T) -> u64) -> Result {
        let write = |mut out: MetricEncoder, value| out.encode_counter::<NoLabelSet, u64, f64>(&value, None);
        self.write((name, help, MetricType::Counter), |it| Some(read(it)), write)
    }

    /// One that has counted nothing is left out, which halves the scrape of an idle stream.
    pub fn histogram(&mut self, name: &str, help: &str, read: impl Fn(&T) -> &Histogram) -> Result {
        let read = |it: &T| Some(read(it)).filter(|histogram| histogram.count() > 0).cloned();
        self.write((name, help, MetricType::Histogram), read, |mut out, histogram| {
            let bounds = LATENCY_BOUNDS_MICROS.map(seconds).into_iter().chain([f64::INFINITY]);
            let buckets = Vec::from_iter(bounds.zip(histogram.counts));
            out.encode_histogram::<NoLabelSet>(seconds(histogram.sum_micros), histogram.count(), &buckets, None)
        })
    }

    fn write<V>(
        &mut self,
        (name, help, kind): (&str, &str, MetricType),
        read: impl Fn(&T) -> Option<V>,
        write: impl Fn(MetricEncoder, V) -> Result,
    ) -> Result {
        let mut family = self.out.encode_descriptor(name, help, None, kind)?;
        let mut values = self.subjects.iter().filter_map(|(labels, subject)| Some((labels, read(subject)?)));
        values.try_for_each(|(labels, value)| write(family.encode_family(labels)?, value))
    }
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}
