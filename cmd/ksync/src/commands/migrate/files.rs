//! `ksync migrate -f`

use std::io::Read;

use anyhow::{Result, bail};
use ksync_migrate::{Migration, Options, Outcome as Conversion, Report, Severity};

use super::{Args, add_note};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Format, Text, style};

pub(super) fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let files: Vec<_> = args.files.iter().map(|file| read(file)).collect::<Result<_>>()?;
    let Args { into, service_account, shard, .. } = args;
    let options = Options { namespace: globals.namespace.clone(), into, service_account, shard, ..Options::default() };
    let migration = ksync_migrate::migrate(&files, &options)?;
    migration.reports.iter().for_each(|report| output::note(&describe(report)));
    let is_lossy = migration.reports.iter().any(|report| report.loss().is_some());
    if migration.objects.is_empty() && !is_lossy {
        bail!("the input has nothing of Argo CD's or Flux's to convert");
    }
    args.output.unwrap_or(Format::Yaml).print_objects(&migration.objects)?;
    output::note(&summary(&migration));
    Ok(Outcome::bad_if(is_lossy))
}

fn read(file: &str) -> Result<(String, Vec<u8>)> {
    if file == "-" {
        let mut content = Vec::new();
        std::io::stdin().read_to_end(&mut content)?;
        return Ok(("stdin".to_owned(), content));
    }
    let unreadable =
        |error| hinted(format!("cannot read {file}: {error}"), "give files, as in -f apps/*.yaml, or - for stdin");
    Ok((file.to_owned(), std::fs::read(file).map_err(unreadable)?))
}

fn describe(report @ Report { origin, subject, outcome, notes }: &Report) -> Text {
    let mut text = Text::from(format!("{origin}: "));
    text.add(style::STRONG, subject);
    match outcome {
        Conversion::Converted(result) if report.loss().is_some() => {
            let state = if result.starts_with("Application") { "SUSPENDED" } else { "INCOMPLETE" };
            text.plain(format_args!(" → {result}, "))
                .add(style::BAD, format_args!("{state}, because something essential is lost"))
        }
        Conversion::LeftOut(why) => text.add(style::DIM, format_args!(" is left out: {why}")),
        Conversion::Converted(result) => text.plain(format_args!(" → {result}")),
        Conversion::Refused => text.add(style::BAD, " is NOT CONVERTED"),
        Conversion::Skipped(why) => text.add(style::DIM, format_args!(" is skipped: {why}")),
    };
    text.end();
    notes.iter().for_each(|note| add_note(&mut text, &format!("{}:{}: ", origin.path, note.line), note));
    text
}

fn summary(migration: &Migration) -> Text {
    let refused = migration.reports.iter().filter(|report| report.outcome == Conversion::Refused).count();
    let lossy = migration.reports.iter().filter(|report| report.loss().is_some()).count() - refused;
    let of_kind = |kind: &'static str| migration.objects.iter().filter(move |object| object.kind() == kind);
    let notes = migration
        .reports
        .iter()
        .filter(|report| report.outcome != Conversion::Refused)
        .flat_map(|report| &report.notes);
    let to_act_on = notes.filter(|note| note.severity != Severity::Info).count();
    let (repositories, applications) = (of_kind("Repository").count(), of_kind("Application").count());
    let mut text = Text::new();
    text.end()
        .plain(format_args!("Repositories: {repositories}. Applications: {applications}. Not converted: {refused}. "));
    let sets = of_kind("ApplicationSet").count();
    for (what, count) in
        [("ApplicationSets", sets), ("With an essential loss", lossy)].into_iter().filter(|(_, count)| *count > 0)
    {
        text.plain(format_args!("{what}: {count}. "));
    }
    text.plain(format_args!("To act on before the first sync (!): {to_act_on}.")).end();
    if of_kind("Application").any(|application| application["spec"]["serviceAccountName"].is_null()) {
        let advice =
            "each Application needs a service account in its namespace, and some have none; pass --service-account";
        text.labelled("", style::WARNING, "warning: ", advice);
    }
    if applications > 0 {
        let next = "apply these with `kubectl apply --server-side`, read each `ksync plan APP`, and stop the old tool before `ksync sync APP`";
        text.labelled("", style::HINT, "next: ", next);
    }
    text
}
