//! Lists as the server's own table, which has a kind's printer columns.

use std::collections::BTreeMap;

use ksync_api::Time;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Cluster, Error, Kind, Result, Selector};

const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub creation_timestamp: Option<Time>,
    #[serde(skip)]
    cells: BTreeMap<String, Value>,
}

impl Row {
    /// The default if the cell is empty, or holds something else.
    pub fn cell<T: DeserializeOwned + Default>(&self, column: &str) -> T {
        self.cells.get(column).and_then(|cell| T::deserialize(cell).ok()).unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    metadata: Value,
    column_definitions: Option<Vec<Column>>,
    rows: Option<Vec<Line>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

#[derive(Deserialize)]
struct Line {
    cells: Vec<Value>,
    object: Described,
}

#[derive(Deserialize)]
struct Described {
    metadata: Row,
}

impl Cluster {
    pub(crate) async fn rows(&self, kind: &Kind, namespace: &str, selector: &Selector) -> Result<Vec<Row>> {
        let (mut rows, mut columns, mut next) = (Vec::new(), Vec::new(), String::new());
        loop {
            let body = self.page(kind, namespace, selector, TABLE, &next).await?.body;
            let page: Page = serde_json::from_slice(&body)
                .map_err(|_| Error::Malformed(format!("the API server's table of {} is unusable", kind.plural)))?;
            if columns.is_empty() {
                columns.extend(page.column_definitions.into_iter().flatten().map(|column| column.name));
            }
            for Line { cells, object } in page.rows.into_iter().flatten() {
                rows.push(Row { cells: columns.iter().cloned().zip(cells).collect(), ..object.metadata });
            }
            next = page.metadata["continue"].as_str().unwrap_or_default().to_owned();
            if next.is_empty() {
                return Ok(rows);
            }
        }
    }
}
