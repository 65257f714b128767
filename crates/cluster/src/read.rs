//! Requests that change nothing.

use http::Method;
use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::request::{JSON, Request, Response};
use crate::{Cluster, Error, Kind, Result, Selector};

const PAGE_SIZE: &str = "500";
pub(crate) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(crate) fn selection(kind: &Kind, namespace: &str, selector: &Selector) -> Result<Request> {
    let request = Request::to(Method::GET, kind, namespace, &[])?;
    Ok(request.with("labelSelector", &selector.labels).with("fieldSelector", &selector.fields))
}

impl Cluster {
    /// `None` only when the server says that this very object does not exist.
    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Object>> {
        let request = Request::to(Method::GET, kind, namespace, &[name])?;
        let read = async {
            match self.send(&request).await {
                Ok(response) => Ok(vec![Object::new(response.json()?)]),
                Err(Error::Api(error)) if error.code == 404 && error.name == name => Ok(Vec::new()),
                Err(error) => Err(self.forgetting_if_gone(kind, error)),
            }
        };
        Ok(self.recall_or((kind, namespace, Selector::name(name)), read).await?.pop())
    }

    /// The object, and the time by the server's clock. A missing object is an error.
    pub async fn get_dated(&self, kind: &Kind, namespace: &str, name: &str) -> Result<(Object, jiff::Timestamp)> {
        let response = self.send(&Request::to(Method::GET, kind, namespace, &[name])?).await?;
        Ok((Object::new(response.json()?), response.date.unwrap_or_else(jiff::Timestamp::now)))
    }

    /// An empty namespace lists all.
    pub async fn list(&self, kind: &Kind, namespace: &str, selector: &Selector) -> Result<Vec<Object>> {
        self.recall_or((kind, namespace, selector.clone()), self.list_pages(kind, namespace, selector, JSON)).await
    }

    /// Like [`Self::list`], but the objects have only their metadata.
    pub async fn list_metadata(&self, kind: &Kind, namespace: &str, selector: &Selector) -> Result<Vec<Object>> {
        self.list_pages(kind, namespace, selector, METADATA_LIST).await
    }

    /// The first `limit` objects, in one request.
    pub async fn sample(&self, kind: &Kind, namespace: &str, limit: u32) -> Result<Vec<Object>> {
        self.first_page(kind, namespace, limit, JSON).await
    }

    /// Like [`Self::sample`], but the objects have only their metadata.
    pub async fn sample_metadata(&self, kind: &Kind, namespace: &str, limit: u32) -> Result<Vec<Object>> {
        self.first_page(kind, namespace, limit, METADATA_LIST).await
    }

    /// The last lines that a container, or its previous instance, wrote. What is over `bytes` is cut from the end.
    pub async fn logs(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        previous: bool,
        (lines, bytes): (u32, usize),
    ) -> Result<String> {
        let request = Request::new(Method::GET, &["api", "v1", "namespaces", namespace, "pods", pod, "log"])?
            .with("container", container)
            .with("previous", &previous.to_string())
            .with("tailLines", &lines.to_string())
            .with("limitBytes", &bytes.to_string());
        Ok(String::from_utf8_lossy(&self.send(&request).await?.body).into_owned())
    }

    /// Whether the caller has the right. An empty namespace or name stands for all.
    pub async fn may(&self, verb: &str, (group, resource): (&str, &str), namespace: &str, name: &str) -> Result<bool> {
        let attributes =
            json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": attributes}});
        let request = Request::new(Method::POST, &["apis", "authorization.k8s.io", "v1", "selfsubjectaccessreviews"])?;
        let answer = self.send(&request.with("dryRun", "All").sending(JSON, review.to_string())).await?.json()?;
        Ok(answer["status"]["allowed"] == true)
    }

    /// The user name that the API server knows the caller by.
    pub async fn user_name(&self) -> Result<String> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let request = Request::new(Method::POST, &["apis", "authentication.k8s.io", "v1", "selfsubjectreviews"])?;
        let answer = self.send(&request.sending(JSON, review.to_string())).await?.json()?;
        let name = answer["status"]["userInfo"]["username"].as_str();
        name.map(str::to_owned).ok_or_else(|| Error::Malformed("the API server did not say who you are".to_owned()))
    }

    async fn list_pages(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &Selector,
        accept: &'static str,
    ) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        self.for_each(kind, namespace, selector, accept, |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// Hands over each object of the list, and gives the list's version.
    pub(crate) async fn for_each(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &Selector,
        accept: &'static str,
        mut take: impl FnMut(Object),
    ) -> Result<String> {
        let mut next = String::new();
        loop {
            let mut page = Object::new(self.page(kind, namespace, selector, accept, &next).await?.json()?);
            if let Some(Value::Array(items)) = page.remove(&["items"]) {
                items.into_iter().for_each(|item| take(with_kind(item, kind)));
            }
            next = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
            if next.is_empty() {
                return Ok(page.resource_version().to_owned());
            }
        }
    }

    /// `from` is empty for the first page.
    pub(crate) async fn page(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &Selector,
        accept: &'static str,
        from: &str,
    ) -> Result<Response> {
        let request = selection(kind, namespace, selector)?.with("limit", PAGE_SIZE).with("continue", from);
        self.send(&request.accepting(accept)).await.map_err(|error| self.forgetting_if_gone(kind, error))
    }

    async fn first_page(&self, kind: &Kind, namespace: &str, limit: u32, accept: &'static str) -> Result<Vec<Object>> {
        let request = selection(kind, namespace, &Selector::default())?.with("limit", &limit.to_string());
        let page = Object::new(self.send(&request.accepting(accept)).await?.json()?);
        Ok(page.items("/items").iter().map(|item| with_kind(item.clone(), kind)).collect())
    }

    pub(crate) fn forgetting_if_gone(&self, kind: &Kind, error: Error) -> Error {
        if error.is_not_found() {
            self.forget(kind);
        }
        error
    }
}

/// Items of built-in lists have no kind, and metadata-only ones have the wrong one.
pub(crate) fn with_kind(item: Value, kind: &Kind) -> Object {
    let mut object = Object::new(item);
    object.set(&["apiVersion"], &*kind.api_version);
    object.set(&["kind"], &*kind.kind);
    object
}
