//! The console's addresses. They are relative to the document's base, which holds the token.

use ksync_api::{Application, ResourceRef};
use ksync_manifest::ObjectId;

use crate::filter::Filter;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Applications(Filter),
    Application(AppName, Tab),
    /// With the namespace that was asked for, or nothing.
    List(Section, String),
    Set(AppName),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Repositories,
    Clusters,
    Sets,
    Freezes,
    Images,
    Audit,
}

/// With their paths and their titles.
pub(crate) const SECTIONS: [(Section, &str, &str); 6] = [
    (Section::Repositories, "repositories", "Repositories"),
    (Section::Clusters, "clusters", "Clusters"),
    (Section::Sets, "sets", "Sets"),
    (Section::Freezes, "freezes", "Freezes"),
    (Section::Images, "images", "Images"),
    (Section::Audit, "audit", "Audit"),
];

/// A query or a form.
pub(crate) struct Fields(Vec<(String, String)>);

impl Fields {
    pub(crate) fn parse(text: &[u8]) -> Self {
        Self(form_urlencoded::parse(text).into_owned().collect())
    }

    /// Empty if it is missing.
    pub(crate) fn get(&self, wanted: &str) -> &str {
        self.0.iter().find(|(name, _)| name == wanted).map_or("", |(_, value)| value)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct GraphView {
    /// The [`key`] of the selected node, or nothing.
    pub(crate) node: String,
    pub(crate) search: String,
    pub(crate) only_problems: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LogView {
    /// The [`key`] of the Pod.
    pub(crate) node: String,
    /// Empty for the likeliest.
    pub(crate) container: String,
    pub(crate) is_previous: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Tab {
    Graph(GraphView),
    Logs(LogView),
    Environments,
    /// With the name of a Revision, or nothing for the plan that is pending.
    Plan(String),
    History,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AppName {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Route {
    pub(crate) fn parse(path: &str, query: &Fields) -> Self {
        let parameter = |wanted: &str| query.get(wanted).to_owned();
        match path.trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
            [""] => Self::Applications(Filter::parse(parameter)),
            [name] => SECTIONS
                .iter()
                .find(|(_, path, _)| *path == name)
                .map_or(Self::Unknown, |(section, ..)| Self::List(*section, parameter("namespace"))),
            ["sets", namespace, name] if is_name(namespace) && is_name(name) => {
                Self::Set(AppName { namespace: namespace.to_owned(), name: name.to_owned() })
            }
            ["apps", namespace, name, ref rest @ ..] if is_name(namespace) && is_name(name) => {
                let tab = match rest {
                    [] => Tab::Graph(GraphView {
                        node: parameter("node"),
                        search: parameter("q"),
                        only_problems: parameter("only") == "problems",
                    }),
                    ["logs"] => Tab::Logs(LogView {
                        node: parameter("node"),
                        container: parameter("container"),
                        is_previous: parameter("previous") == "true",
                    }),
                    ["environments"] => Tab::Environments,
                    ["plan"] => Tab::Plan(parameter("revision")),
                    ["history"] => Tab::History,
                    _ => return Self::Unknown,
                };
                Self::Application(AppName { namespace: namespace.to_owned(), name: name.to_owned() }, tab)
            }
            _ => Self::Unknown,
        }
    }
}

impl AppName {
    pub(crate) fn of(application: &Application) -> Self {
        let metadata = &application.metadata;
        Self {
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name.clone().unwrap_or_default(),
        }
    }

    pub(crate) fn home(&self) -> String {
        self.href(&Tab::Graph(GraphView::default()))
    }

    pub(crate) fn node(&self, resource: &ResourceRef) -> String {
        self.href(&Tab::Graph(GraphView { node: key(resource), ..GraphView::default() }))
    }

    pub(crate) fn href(&self, tab: &Tab) -> String {
        let rest = match tab {
            Tab::Graph(view) => query(&[
                ("node", &view.node),
                ("q", &view.search),
                ("only", if view.only_problems { "problems" } else { "" }),
            ]),
            Tab::Logs(view) => {
                let previous = if view.is_previous { "true" } else { "" };
                format!(
                    "/logs{}",
                    query(&[("node", &view.node), ("container", &view.container), ("previous", previous)])
                )
            }
            Tab::Environments => "/environments".to_owned(),
            Tab::Plan(revision) => format!("/plan{}", query(&[("revision", revision)])),
            Tab::History => "/history".to_owned(),
        };
        format!("apps/{}/{}{rest}", encoded(&self.namespace), encoded(&self.name))
    }
}

/// Names an object in an address: `Deployment.apps/shop/api`.
pub(crate) fn key(resource: &ResourceRef) -> String {
    let ObjectId { kind, namespace, name } = resource.into();
    let dot = if kind.group.is_empty() { "" } else { "." };
    format!("{}{dot}{}/{namespace}/{name}", kind.kind, kind.group)
}

/// The parameters that are not empty, with their question mark.
pub(crate) fn query(parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let pairs: Vec<_> = given.map(|(name, value)| format!("{name}={}", encoded(value).replace("%2F", "/"))).collect();
    if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) }
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// A name goes into selectors, where other characters have a meaning.
pub(crate) fn is_name(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.starts_with(is_plain) && text.chars().all(|letter| is_plain(letter) || "-.".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leads_back_to_its_page_whatever_a_name_holds() {
        let app = AppName { namespace: "shop".into(), name: "api.v2".into() };
        let odd = "Secret/shop/a&b=c #?%2F+é";
        for tab in [
            Tab::Graph(GraphView { node: odd.into(), search: odd.into(), only_problems: true }),
            Tab::Logs(LogView { node: odd.into(), container: odd.into(), is_previous: true }),
            Tab::Plan(odd.into()),
            Tab::Plan(String::new()),
            Tab::History,
        ] {
            let href = app.href(&tab);
            let (path, query) = href.split_once('?').unwrap_or((&href, ""));
            assert_eq!(Route::parse(path, &Fields::parse(query.as_bytes())), Route::Application(app.clone(), tab));
        }
        for path in ["apps", "apps/shop", "apps/shop/a,b", "apps/../a", "apps/shop/a/b"] {
            assert_eq!(Route::parse(path, &Fields::parse(b"")), Route::Unknown, "{path}");
        }
    }
}
