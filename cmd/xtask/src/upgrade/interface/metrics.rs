//! The metrics and labels in the released docs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ksync_testkit::{Fault, wait_until};

use super::Loss;
use crate::http;
use crate::upgrade::docs::{Docs, code_spans};
use crate::upgrade::stage::Stage;

/// Each as `NAME`, and as `NAME LABEL` for each of its labels.
pub(super) struct Metrics(BTreeSet<String>);

impl Metrics {
    pub(super) fn documented(docs: &Docs) -> Result<Self> {
        let rows = docs.rows(|header| header.starts_with(&["Metric", "Labels"]));
        ensure!(!rows.is_empty(), "the docs have no table of metrics");
        Ok(Self(rows.iter().flat_map(|row| with_labels(row[0].trim_matches('`'), code_spans(row[1]))).collect()))
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().filter(|name| !name.contains(' ')).count()
    }

    pub(super) fn losses(&self, stage: &Stage) -> Result<Vec<Loss>> {
        // A counter has no sample until it has counted, and nothing else here makes a watch fail.
        stage.proxy.inject(&["watch=true"], Fault::Refuse(500, "the upgrade test refuses this watch"));
        stage.wait("a watch has failed", || (stage.proxy.hits() > 0).then_some(()).context("none was started"))?;
        stage.proxy.heal();

        let (url, mut missing) = (stage.url("metrics", "/metrics")?, self.0.clone());
        // Running out of time is no error, because an upgrade step may explain what stays missing.
        let _ = wait_until("each metric has a sample", Duration::from_secs(20), || {
            missing = &missing - &sampled(&http::get(&url).map_err(|error| error.to_string())?.1);
            if missing.is_empty() { Ok(()) } else { Err(String::new()) }
        });
        Ok(missing.into_iter().map(|name| Loss::new(name, "/metrics has no such sample")).collect())
    }
}

fn with_labels<'a>(name: &str, labels: impl Iterator<Item = &'a str>) -> Vec<String> {
    labels.map(|label| format!("{name} {label}")).chain([name.to_owned()]).collect()
}

fn sampled(scrape: &str) -> BTreeSet<String> {
    let samples = scrape.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(['{', ' ']));
    let names = samples
        .flat_map(|(name, rest)| with_labels(name, rest.split(',').filter_map(|pair| Some(pair.split_once('=')?.0))));
    names.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sample_shows_a_metric_and_its_labels() {
        let scrape = "# TYPE a counter\n# TYPE b gauge\na_total{kind=\"x\",result=\"ok\"} 1\nc 2\n";
        assert_eq!(Vec::from_iter(sampled(scrape)), ["a_total", "a_total kind", "a_total result", "c"]);
    }
}
