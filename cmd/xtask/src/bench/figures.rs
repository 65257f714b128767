//! The table of results.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};

pub(super) struct Table {
    rows: Vec<[String; 4]>,
    counts_only: bool,
    wrong_counts: Vec<String>,
}

impl Table {
    pub(super) fn new(counts_only: bool) -> Self {
        Self { rows: Vec::new(), counts_only, wrong_counts: Vec::new() }
    }

    /// A figure that depends on the machine, and so fails no run.
    pub(super) fn figure(&mut self, what: &str, measured: String, target: &str, is_met: bool) {
        if !self.counts_only {
            self.add(what, measured, target, is_met);
        }
    }

    /// A number of requests or renders, which fails the run if it is another.
    pub(super) fn count(&mut self, what: &str, measured: usize, wanted: usize) {
        self.check(what, measured, &wanted.to_string(), measured == wanted);
    }

    /// The same for one that depends on timing. Zero would mean that the counting is broken.
    pub(super) fn bound(&mut self, what: &str, measured: usize, most: usize) {
        self.check(what, measured, &format!("at most {most}"), (1..=most).contains(&measured));
    }

    fn check(&mut self, what: &str, measured: usize, target: &str, is_met: bool) {
        if !is_met {
            self.wrong_counts.push(format!("{what}: {measured}, not {target}"));
        }
        self.add(what, measured.to_string(), target, is_met);
    }

    fn add(&mut self, what: &str, measured: String, target: &str, is_met: bool) {
        let verdict = if target.is_empty() {
            ""
        } else if is_met {
            "yes"
        } else {
            "**no**"
        };
        eprintln!("{what}: {measured} {verdict}");
        self.rows.push([what.to_owned(), measured, target.to_owned(), verdict.to_owned()]);
    }

    pub(super) fn check_counts(&self) -> Result<()> {
        ensure!(self.wrong_counts.is_empty(), "these counts are wrong:\n  {}", self.wrong_counts.join("\n  "));
        Ok(())
    }
}

/// As Markdown.
impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "| What | Measured | Target | Met |\n| --- | --- | --- | --- |")?;
        self.rows.iter().try_for_each(|row| writeln!(formatter, "| {} |", row.join(" | ")))
    }
}

/// The least sample that this percentage of them does not exceed.
pub(super) fn percentile<T: Copy + Ord + Default>(samples: &[T], percent: usize) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted.get((samples.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}

pub(super) fn median<T: Copy + Ord + Default>(samples: &[T]) -> T {
    percentile(samples, 50)
}

pub(super) fn time(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", duration.as_secs_f64()),
    }
}

/// The time, and its ratio to a baseline's.
pub(super) fn against(measured: Duration, baseline: &str, base: Duration) -> String {
    format!("{}, {:.2}× {baseline} ({})", time(measured), measured.div_duration_f64(base), time(base))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_samples_and_round_up() {
        let samples: Vec<_> = (1..=20).rev().collect();
        assert_eq!((median(&samples), percentile(&samples, 95), median(&[3, 1, 2])), (10, 19, 2));
    }

    #[test]
    fn only_a_count_fails_a_run() {
        let mut table = Table::new(false);
        table.figure("slow", "9 s".to_owned(), "1 s", false);
        table.count("writes", 1, 1);
        assert!(table.check_counts().is_ok());
        table.count("renders", 0, 1);
        table.bound("requests", 3, 2);
        let error = table.check_counts().unwrap_err().to_string();
        assert!(error.contains("renders: 0, not 1") && error.contains("requests: 3, not at most 2"), "{error}");
    }
}
