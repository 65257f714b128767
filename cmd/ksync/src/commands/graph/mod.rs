//! `ksync graph`

mod drawing;
mod tree;

use anyhow::Result;
use ksync_sync::objects_of;
use ksync_view::{Edge, Node, ObjectGraph};

use super::diagnose::target::{Resolved, Target};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, Format, causes};

/// Show what an Application, an object or a namespace owns, selects and refers to
///
/// It reads with your credentials. For KIND/NAME and --all, ksync does not have to be installed in the cluster.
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
    #[value(aliases = ["text", "table"])]
    Tree,
    Json,
    Yaml,
    Dot,
    Mermaid,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let (cluster, found) = match args.target.resolve(globals).await? {
        Resolved::Objects(cluster, found, _) => (cluster, found),
        Resolved::Application(app, application) => {
            let cluster = app.target(&application).await?;
            let found = objects_of(&cluster, &application).await?;
            (cluster, found)
        }
    };
    let graph = ObjectGraph::read(&cluster, found).await?;
    match args.output {
        Shape::Json => return Format::Json.print(&graph).map(|()| Outcome::Fine),
        Shape::Yaml => return Format::Yaml.print(&graph).map(|()| Outcome::Fine),
        Shape::Tree if graph.nodes.is_empty() => output::say("There are no objects to show."),
        Shape::Tree => output::print(&tree::draw(&graph))?,
        Shape::Dot => output::print_verbatim(&drawing::dot(&graph))?,
        Shape::Mermaid => output::print_verbatim(&drawing::mermaid(&graph))?,
    }
    if !graph.not_visible.is_empty() {
        output::note(&causes::not_visible(&graph.not_visible));
    }
    Ok(Outcome::Fine)
}
