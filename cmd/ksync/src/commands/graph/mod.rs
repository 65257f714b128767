//! `ksync graph`

mod drawing;
mod tree;

use std::collections::BTreeSet;

use anyhow::Result;
use ksync_api::{Cause, HealthState, ResourceRef};
use ksync_diagnosis::{Graph, NodeState, Relation, Report};
use ksync_manifest::ObjectId;
use ksync_sync::{objects_of, survey};
use serde::Serialize;

use super::diagnose::target::{self, Resolved, Target};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, Format, causes};

/// Show what an Application, an object or a namespace owns, selects and refers to
///
/// It reads with your credentials. KIND/NAME and --all need nothing installed in the cluster.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:\n  ksync graph payments\n  ksync graph ingress/shop -o dot | dot -Tsvg > shop.svg")]
#[command(override_usage = "ksync graph [OPTIONS] <APP | KIND/NAME | --all>")]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "tree")]
    output: Shape,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Shape {
    Tree,
    Json,
    Yaml,
    Dot,
    Mermaid,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Picture {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    causes: Vec<Cause>,
    not_visible: BTreeSet<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: usize,
    resource: ResourceRef,
    /// A health state, or Missing or Unreadable.
    state: String,
    /// The reason of the cause that it is the root of.
    #[serde(skip_serializing_if = "Option::is_none")]
    root_of: Option<String>,
    /// Whether the chain of a cause passes through it.
    on_chain: bool,
    #[serde(skip)]
    is_subject: bool,
}

#[derive(Serialize)]
struct Edge {
    from: usize,
    to: usize,
    relation: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    field: String,
    optional: bool,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let (cluster, found) = match args.target.resolve(globals).await? {
        Resolved::Objects(cluster, found, _) => (cluster, found),
        Resolved::Application(app, application) => {
            let found = objects_of(&app.cluster, &application).await?;
            (app.cluster, found)
        }
    };
    let (graph, report) = survey(&cluster, &target::subject(&cluster, found.objects).await).await?;
    let picture = Picture::new(&graph, report, found.hidden);
    match args.output {
        Shape::Json => return Format::Json.print(&picture).map(|()| Outcome::Fine),
        Shape::Yaml => return Format::Yaml.print(&picture).map(|()| Outcome::Fine),
        Shape::Tree if picture.nodes.is_empty() => output::say("There are no objects to show."),
        Shape::Tree => output::print(&tree::draw(&picture))?,
        Shape::Dot => output::print_verbatim(&drawing::dot(&picture))?,
        Shape::Mermaid => output::print_verbatim(&drawing::mermaid(&picture))?,
    }
    if !picture.not_visible.is_empty() {
        output::note(&causes::not_visible(&picture.not_visible.iter().map(String::as_str).collect::<Vec<_>>()));
    }
    Ok(Outcome::Fine)
}

impl Picture {
    fn new(graph: &Graph, report: Report, mut not_visible: BTreeSet<String>) -> Self {
        let is_same = |one: &ResourceRef, other: &ResourceRef| {
            one.name == other.name && ObjectId::from(one) == ObjectId::from(other)
        };
        let nodes = graph.nodes().enumerate().map(|(id, node)| {
            let resource = &node.resource;
            let state = match &node.state {
                NodeState::Present(own) => report.health.get(&resource.into()).unwrap_or(own).state.to_string(),
                NodeState::Missing => "Missing".to_owned(),
                NodeState::Unreadable => "Unreadable".to_owned(),
            };
            let root_of =
                report.causes.iter().find(|cause| is_same(&cause.resource, resource)).map(|cause| cause.reason.clone());
            let on_chain = report.causes.iter().flat_map(|cause| &cause.chain).any(|link| is_same(link, resource));
            Node { id, resource: resource.clone(), state, root_of, on_chain, is_subject: node.is_subject }
        });
        let edges = graph.edges().map(|(from, to, relation)| {
            let (relation, field, optional) = match relation {
                Relation::Owns => ("owns", "", false),
                Relation::Selects => ("selects", "", false),
                Relation::MadeBy => ("madeBy", "", false),
                Relation::RefersTo { field, optional } => ("refersTo", &**field, *optional),
            };
            Edge { from, to, relation, field: field.to_owned(), optional }
        });
        not_visible.extend(graph.hidden.iter().cloned());
        Self { nodes: nodes.collect(), edges: edges.collect(), causes: report.causes, not_visible }
    }
}

impl Node {
    /// What is worth saying about it: nothing, if it is well.
    fn remark(&self) -> &str {
        let state = (self.state != HealthState::Healthy.to_string()).then_some(&*self.state);
        self.root_of.as_deref().or(state).unwrap_or_default()
    }
}
