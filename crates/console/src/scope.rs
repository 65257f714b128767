//! Lists a kind in all the namespaces that the user may see.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::Arc;

use ksync_cluster::{Error, Result};
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Console;
use crate::feed::Reader;
use crate::route::is_name;
use crate::sources::{MayOf, ReadableOf};

/// That a person has named.
const MOST_REMEMBERED: usize = 100;

pub(crate) struct Listed<K> {
    pub(crate) objects: Vec<Arc<K>>,
    /// `None` for all.
    pub(crate) namespaces: Option<BTreeSet<String>>,
}

async fn may(console: &Console, reader: &mut Reader, right: &MayOf) -> Result<bool> {
    Ok(*reader.read(&console.feeds, right.clone()).await?)
}

fn refusal(console: &Console, MayOf { verb, resource, namespace, .. }: &MayOf) -> Error {
    let place = if namespace.is_empty() { "all namespaces".to_owned() } else { format!("the namespace {namespace}") };
    Error::Forbidden { user: console.options.user.clone(), action: format!("{verb} {resource} in {place}") }
}

pub(crate) async fn require(console: &Console, reader: &mut Reader, right: MayOf) -> Result<()> {
    if may(console, reader, &right).await? { Ok(()) } else { Err(refusal(console, &right)) }
}

/// `wanted` is a namespace that must be among them, or empty. `None` stands for all.
pub(crate) async fn namespaces(
    console: &Console,
    reader: &mut Reader,
    resource: &str,
    wanted: &str,
) -> Result<Option<BTreeSet<String>>> {
    let right = |namespace: &str| MayOf {
        verb: "list",
        resource: resource.to_owned(),
        namespace: namespace.to_owned(),
        name: String::new(),
    };
    let fixed = &console.options.namespace;
    if fixed.is_empty() && may(console, reader, &right("")).await? {
        return Ok(None);
    }
    let mut all = BTreeSet::new();
    for namespace in [wanted, fixed].into_iter().filter(|name| is_name(name)) {
        require(console, reader, right(namespace)).await?;
        all.insert(namespace.to_owned());
    }
    if fixed.is_empty() {
        let remembered = {
            let mut remembered = console.namespaces.lock();
            if remembered.len() < MOST_REMEMBERED {
                remembered.extend(all.iter().cloned());
            }
            remembered.clone()
        };
        for namespace in &*reader.read(&console.feeds, ReadableOf(resource.to_owned(), remembered)).await? {
            all.extend(may(console, reader, &right(namespace)).await?.then(|| namespace.clone()));
        }
    }
    if all.is_empty() { Err(refusal(console, &right(""))) } else { Ok(Some(all)) }
}

pub(crate) async fn list<K>(console: &Console, reader: &mut Reader, wanted: &str) -> Result<Listed<K>>
where
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    let (namespaces, mut objects) = (namespaces(console, reader, &K::plural(&()), wanted).await?, Vec::new());
    for namespace in namespaces.clone().unwrap_or_else(|| [String::new()].into()) {
        objects.extend(reader.read(&console.feeds, (namespace, PhantomData::<K>)).await?.values().cloned());
    }
    Ok(Listed { objects, namespaces })
}
