//! `ksync apps APP`

use anyhow::Result;
use ksync_api::{Application, History, Time};
use ksync_client::Client;
use ksync_cluster::Cluster;
use ksync_view::environments::{self, Environment};

use crate::exit::{Outcome, hinted};
use crate::output::{self, Format, Table, Text, style, words};

pub(super) async fn show(
    cluster: &Cluster,
    app: &str,
    all: Vec<Application>,
    format: Option<Format>,
) -> Result<Outcome> {
    let related = environments::related(app, all);
    if related.is_empty() {
        let message = format!(
            "no Application is named {app}, belongs to a set of that name, or has it in the label {}",
            environments::LABEL
        );
        return Err(hinted(message, "`ksync apps -A` lists the Applications of every namespace"));
    }
    let mut histories: Vec<(Application, History)> = Vec::new();
    for application in related {
        let [namespace, name] =
            [&application.metadata.namespace, &application.metadata.name].map(|text| text.clone().unwrap_or_default());
        let history = Client::new(cluster, &namespace, &name).history(&application).await?;
        histories.push((application, history));
    }
    let environments = environments::compare(&histories);
    if let Some(format) = format {
        return format.print(&serde_json::json!({"items": environments})).map(|()| Outcome::Fine);
    }
    let mut table = Table::new(["NAMESPACE", "NAME", "CLUSTER", "COMMIT", "SYNC", "HEALTH", "LAG", "WAITS FOR"]);
    for one in &environments {
        let Environment { namespace, name, cluster, commit, sync, health, waits_for, wait_ends_at, .. } = one;
        let left =
            wait_ends_at.map(|end| format!(" ({} left)", words::span(end.since(Time::now())))).unwrap_or_default();
        table.row([
            namespace.into(),
            name.into(),
            cluster.clone().unwrap_or_default().into(),
            words::commit(commit.as_deref()).into(),
            Text::styled(style::sync(*sync), sync),
            Text::styled(style::health(*health), health),
            one.lag().into(),
            format!("{}{left}", waits_for.as_deref().unwrap_or_default()).into(),
        ]);
    }
    output::print(&table.text()).map(|()| Outcome::Fine)
}
