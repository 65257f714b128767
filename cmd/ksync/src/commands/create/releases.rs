//! A chart names its objects after its release, so `--adopt` under another name would deploy a second copy.

use anyhow::Result;
use ksync_api::{Application, Repository};
use ksync_preview::{Local, Preview};
use ksync_sync::helm_releases;

use super::objects::Objects;
use crate::application::App;
use crate::exit::hinted;
use crate::output::{self, Text, style};

/// Refuses if Helm has installed the same chart under another name. True if it has installed only other charts, one
/// of which this chart may wrap.
pub(super) async fn check(app: &App, objects: &Objects) -> Result<bool> {
    let application: Application = serde_json::from_value(objects.application.value().clone())?;
    let (source, namespace) = (&application.spec.source, application.destination_namespace());
    let (own, releases) = (source.release_name(&app.name), helm_releases(&app.cluster, namespace).await?);
    let existing =
        app.applications().get(&app.name).await?.filter(|existing| existing.spec.source.release_name(&app.name) == own);
    let is_deployed =
        existing.and_then(|existing| existing.status).is_some_and(|status| status.deployed_revision.is_some());
    if is_deployed || releases.is_empty() || releases.iter().any(|release| release.name == own) {
        return Ok(false);
    }
    let repository: Repository = serde_json::from_value(objects.repository.value().clone())?;
    let chart = match Preview::new(app.cluster.clone(), Local::default())?.chart_name(&repository, source).await {
        Ok(None) => return Ok(false),
        Ok(chart) => chart,
        // Without the files, it may be any of them.
        Err(_) => None,
    };
    let may_be_same = |other: &Option<String>| chart.is_none() || other.is_none() || *other == chart;
    let names = |only_same: bool| -> Vec<_> {
        releases
            .iter()
            .filter(|release| !only_same || may_be_same(&release.chart))
            .map(|release| &*release.name)
            .collect()
    };
    if let same @ [first, ..] = &names(true)[..] {
        let what =
            chart.as_ref().map_or("that may be of this chart".to_owned(), |chart| format!("of the chart {chart}"));
        let message = format!(
            "{namespace} has the Helm release {} {what}. As the release {own}, this would deploy a second copy",
            same.join(", ")
        );
        return Err(hinted(
            message,
            format!("pass --release-name {first} to take it over, or leave --adopt out to deploy beside it"),
        ));
    }
    let warning = format!(
        "Helm has no release {own} in {namespace}, only {}; --release-name chooses one to take over",
        names(false).join(", ")
    );
    output::note(Text::new().labelled("", style::WARNING, "warning: ", warning));
    Ok(true)
}
