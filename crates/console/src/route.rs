//! The console's addresses. They are relative to the document's base, which holds the token.

use ksync_api::{Application, ResourceRef};
use ksync_manifest::ObjectId;

use crate::filter::Filter;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Applications(Filter),
    Application(AppName, Tab),
    Repositories,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Tab {
    /// With the [`key`] of the selected node, or nothing.
    Graph(String),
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
    pub(crate) fn parse(path: &str, query: &str) -> Self {
        let parameter = |wanted: &str| {
            let found = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == wanted);
            found.map(|(_, value)| value.into_owned()).unwrap_or_default()
        };
        match path.trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
            [""] => Self::Applications(Filter::parse(parameter)),
            ["repositories"] => Self::Repositories,
            ["apps", namespace, name, ref rest @ ..] if is_name(namespace) && is_name(name) => {
                let tab = match rest {
                    [] => Tab::Graph(parameter("node")),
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
        self.href(&Tab::Graph(String::new()))
    }

    pub(crate) fn node(&self, resource: &ResourceRef) -> String {
        self.href(&Tab::Graph(key(resource)))
    }

    pub(crate) fn href(&self, tab: &Tab) -> String {
        let rest = match tab {
            Tab::Graph(node) => query(&[("node", node)]),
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
fn is_name(text: &str) -> bool {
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
        for tab in [Tab::Graph(odd.into()), Tab::Plan(odd.into()), Tab::Plan(String::new()), Tab::History] {
            let href = app.href(&tab);
            let (path, query) = href.split_once('?').unwrap_or((&href, ""));
            assert_eq!(Route::parse(path, query), Route::Application(app.clone(), tab));
        }
        for path in ["apps", "apps/shop", "apps/shop/a,b", "apps/../a", "apps/shop/a/b"] {
            assert_eq!(Route::parse(path, ""), Route::Unknown, "{path}");
        }
    }
}
