//! `ksync migrate`

use std::io::Read;

use anyhow::{Result, bail};
use ksync_migrate::{Migration, Options, Outcome as Conversion, Report, Severity};

use super::create::{label, subdomain};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Format, Text, style};

/// Convert Argo CD's Applications, and Flux's sources, Kustomizations and HelmReleases; needs no cluster
///
/// It prints Repositories and Applications. The Applications use manual sync, and adopt the objects that are already
/// deployed. Every setting that is not converted is listed on stderr with its file and line. -n sets the namespace for
/// inputs that have none.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// A YAML or JSON file, such as the output of `kubectl get -o yaml`, or - for stdin; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<String>,
    /// Put all new objects in this namespace [default: the namespace of each input]
    #[arg(long, value_name = "NAMESPACE", value_parser = label)]
    into: Option<String>,
    /// The service account for Applications whose input does not set one
    #[arg(long, value_name = "NAME", value_parser = subdomain)]
    service_account: Option<String>,
    /// Label all new objects for the controller that runs with this --shard
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
    /// The format of the manifests
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub(crate) fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let files: Vec<_> = args.files.iter().map(|file| read(file)).collect::<Result<_>>()?;
    let Args { into, service_account, shard, .. } = args;
    let options = Options { namespace: globals.namespace.clone(), into, service_account, shard };
    let migration = ksync_migrate::migrate(&files, &options)?;
    migration.reports.iter().for_each(|report| output::note(&describe(report)));
    let refused = migration.reports.iter().filter(|report| report.outcome == Conversion::Refused).count();
    if migration.objects.is_empty() && refused == 0 {
        bail!("the input has no Argo CD Application, and no Flux GitRepository, Kustomization or HelmRelease");
    }
    args.output.print_objects(&migration.objects)?;
    output::note(&summary(&migration, refused));
    Ok(Outcome::bad_if(refused > 0))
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

fn describe(Report { origin, subject, outcome, notes }: &Report) -> Text {
    let mut text = Text::from(format!("{origin}: "));
    text.add(style::STRONG, subject);
    match outcome {
        Conversion::Converted(result) => text.plain(format_args!(" → {result}")),
        Conversion::Refused => text.add(style::BAD, " is NOT CONVERTED"),
        Conversion::Skipped(why) => text.add(style::DIM, format_args!(" is skipped: {why}")),
    };
    text.end();
    for note in notes {
        let (style, mark) =
            if note.severity == Severity::ActionNeeded { (style::WARNING, "!") } else { (style::DIM, "-") };
        text.add(style, format_args!("  {mark} {}:{}: {}: ", origin.path, note.line, note.field))
            .plain(&note.message)
            .end();
    }
    text
}

fn summary(migration: &Migration, refused: usize) -> Text {
    let of_kind = |kind: &'static str| migration.objects.iter().filter(move |object| object.kind() == kind);
    let notes = migration
        .reports
        .iter()
        .filter(|report| report.outcome != Conversion::Refused)
        .flat_map(|report| &report.notes);
    let to_act_on = notes.filter(|note| note.severity == Severity::ActionNeeded).count();
    let (repositories, applications) = (of_kind("Repository").count(), of_kind("Application").count());
    let mut text = Text::new();
    text.end()
        .plain(format_args!("Repositories: {repositories}. Applications: {applications}. Not converted: {refused}. "));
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
