//! `ksync migrate --check`

mod checkout;
mod roots;
mod walk;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use ksync_desired::Alone;
use ksync_migrate::{Outcome as Conversion, Report, Severity};
use ksync_source::{Tree, origin_of};
use serde::Serialize;

use self::checkout::Checkout;
use self::roots::{Root, Survey, is_inside};
use self::walk::walk;
use super::Args;
use crate::exit::{Outcome, hinted};
use crate::local::locate;
use crate::output::{self, Text, style};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Verdict {
    #[default]
    Same,
    NeedsYou,
    Differs,
}

/// What is known of one resource.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Finding {
    resource: String,
    origin: String,
    verdict: Verdict,
    /// Why ksync needs nothing in its place.
    left_out: Option<&'static str>,
    /// Why only its settings were checked.
    not_rendered: Option<&'static str>,
    notes: Vec<Remark>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Remark {
    verdict: Verdict,
    message: String,
    /// The message without its place.
    #[serde(skip)]
    gist: String,
}

impl Finding {
    fn of_root(path: &str) -> Self {
        Self { resource: "the root".to_owned(), origin: format!("./{path}"), ..Self::default() }
    }

    fn of(Report { origin, subject, outcome, notes }: Report) -> Self {
        let left_out = if let Conversion::LeftOut(why) = outcome { Some(why) } else { None };
        let mut finding = Self { resource: subject, origin: origin.to_string(), left_out, ..Self::default() };
        for note in notes {
            let line = if note.line > 0 { format!(":{}", note.line) } else { String::new() };
            let place = format!("{}{line}: ", origin.path);
            finding.add_at(&place, note.severity, format!("{}: {}", note.field, note.message));
        }
        finding
    }

    fn add(&mut self, severity: Severity, message: String) {
        self.add_at("", severity, message);
    }

    fn add_at(&mut self, place: &str, severity: Severity, gist: String) {
        let verdict = match severity {
            Severity::Essential => Verdict::Differs,
            Severity::ActionNeeded => Verdict::NeedsYou,
            Severity::Info => Verdict::Same,
        };
        self.verdict = self.verdict.max(verdict);
        let remark = Remark { verdict, message: format!("{place}{gist}"), gist };
        self.notes.extend((!self.notes.contains(&remark)).then_some(remark));
    }

    fn skip(&mut self, why: &'static str) {
        self.not_rendered = Some(why);
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    roots: Vec<String>,
    resources: Vec<Finding>,
    /// The files with resources that no root deploys.
    unreached: Vec<String>,
}

pub(super) fn run(path: &Path, args: &Args) -> Result<Outcome> {
    let ((top, below), cache) = (locate(path)?, tempfile::Builder::new().prefix("ksync-").tempdir()?);
    let mut alone = Alone::new(cache.path(), Default::default());
    alone.fetches_remotes = args.fetch_remotes;
    let checkout = Checkout { alone, tree: Tree::of_folder(&top), origin: origin_of(&top) };
    let (survey, mut answer) = (Survey::of(&checkout.tree)?, Answer::default());
    let (mut reached, mut reported) = (BTreeSet::<String>::new(), BTreeSet::new());
    let values_files = args.values.iter().map(|file| values_file(file, &top)).collect::<Result<Vec<_>>>()?;
    if !values_files.is_empty() && !survey.is_chart(&below) {
        return Err(hinted(
            format!("{} is no chart", path.display()),
            "with --values, give the chart's folder to --check",
        ));
    }
    for root in survey.roots(&below) {
        let root = Root { values_files: values_files.clone(), ..root };
        let mut own_files = survey.files.keys().filter(|file| is_inside(file, &root.path)).peekable();
        if reached.contains(&root.path) || (own_files.peek().is_some() && own_files.all(|file| reached.contains(file)))
        {
            continue;
        }
        let mut walked = walk(&checkout, &root);
        let has_defaults =
            survey.is_chart(&root.path) && values_files.is_empty() && walked.findings[0].not_rendered.is_none();
        if let Some(file) = checkout.other_values(&root.path).filter(|_| has_defaults) {
            let advice =
                format!("To check an environment, run `ksync migrate --check ./{} --values ./{file}`", root.path);
            walked.findings[0]
                .add(Severity::ActionNeeded, format!("the chart was rendered with its default values. {advice}"));
        }
        // The root itself is no resource, unless it has something to say.
        let findings = walked
            .findings
            .into_iter()
            .enumerate()
            .filter(|(at, one)| *at > 0 || one.verdict > Verdict::Same || one.not_rendered.is_some());
        answer
            .resources
            .extend(findings.map(|(_, finding)| finding).filter(|finding| reported.insert(finding.clone())));
        reached.extend(walked.reached);
        reached.insert(ksync_source::join_path(&root.path, "Chart.yaml"));
        answer.roots.push(root.path);
    }
    if answer.resources.is_empty() {
        let hint = "name a checkout that has Argo CD's Applications, or Flux's Kustomizations or HelmReleases";
        return Err(hinted(format!("{} has no resources of Argo CD or Flux", path.display()), hint));
    }
    answer.unreached = survey
        .files
        .keys()
        .filter(|file| is_inside(file, &below) && !reached.contains(*file) && !survey.is_patch(file))
        .cloned()
        .collect();
    match args.output {
        Some(format) => format.print(&answer)?,
        None => output::print(&answer.text())?,
    }
    Ok(Outcome::bad_if(answer.resources.iter().any(|finding| finding.verdict == Verdict::Differs)))
}

/// Its path in the checkout.
fn values_file(file: &Path, top: &Path) -> Result<String> {
    let (own_top, path) = locate(file)?;
    let hint = "give --values a file of the same git checkout as the chart";
    if own_top == top {
        Ok(path)
    } else {
        Err(hinted(format!("{} is outside {}", file.display(), top.display()), hint))
    }
}

impl Answer {
    fn text(&self) -> Text {
        let look = |verdict| match verdict {
            Verdict::Same => (style::DIM, "-"),
            Verdict::NeedsYou => (style::WARNING, "!"),
            Verdict::Differs => (style::BAD, "!"),
        };
        let (mut text, mut said, mut repeats) = (Text::new(), BTreeSet::new(), 0);
        for Finding { resource, origin, verdict, left_out, not_rendered, notes } in &self.resources {
            text.plain(format_args!("{origin}: ")).add(style::STRONG, resource).plain(": ");
            match (verdict, left_out, not_rendered) {
                (Verdict::Differs, ..) => text.add(style::BAD, "DIFFERS, so ksync would not deploy it"),
                (Verdict::NeedsYou, ..) => text.add(style::WARNING, "needs something from you"),
                (_, Some(why), _) => text.add(style::DIM, format_args!("left out: {why}")),
                (.., Some(why)) => text
                    .add(style::GOOD, "the same settings")
                    .add(style::DIM, format_args!("; not rendered, because {why}")),
                _ => text.add(style::GOOD, "the same objects"),
            };
            text.end();
            for Remark { verdict, message, gist } in notes {
                if *verdict == Verdict::Same && !said.insert(gist) {
                    repeats += 1;
                    continue;
                }
                let (style, mark) = look(*verdict);
                text.labelled("  ", style, &format!("{mark} "), message);
            }
        }
        let list = |paths: &[String]| ksync_plan::abridged(paths.iter().map(|path| format!("./{path}")).collect());
        text.end().plain(format_args!("Roots: {}.", list(&self.roots))).end();
        if repeats > 0 {
            text.plain(format_args!("Notes that repeat an earlier one, and that only -o json lists: {repeats}.")).end();
        }
        if !self.unreached.is_empty() {
            text.plain(format_args!("No root deploys these, so they were not checked: {}.", list(&self.unreached)))
                .end();
        }
        let count = |verdict| self.resources.iter().filter(|finding| finding.verdict == verdict).count();
        let skipped = self
            .resources
            .iter()
            .filter(|finding| finding.verdict == Verdict::Same && finding.not_rendered.is_some())
            .count();
        if skipped > 0 {
            let caveat = format!(
                "only the settings of {skipped} were checked. `ksync migrate --from-cluster` compares their objects before it takes over"
            );
            text.labelled("", style::WARNING, "warning: ", caveat);
        }
        text.plain(format_args!(
            "Resources: {}. The same: {}, of which {skipped} were not rendered. Need something from you: {}. Differ: {}.",
            self.resources.len(),
            count(Verdict::Same),
            count(Verdict::NeedsYou),
            count(Verdict::Differs)
        ))
        .end();
        text
    }
}
