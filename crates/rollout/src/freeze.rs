//! Whether the Application is frozen now.

use std::collections::BTreeMap;

use ksync_api::{Application, LabelSelector, SyncWindow};

use crate::protocol::{Flow, Query, need};
use crate::state::State;
use crate::windows::{Verdict, judge, namespace_selector, selects};

/// Those of the Application's namespace and of the controller's.
pub(crate) fn windows(state: &State) -> Flow<&[SyncWindow]> {
    state.answers.live.windows.as_deref().ok_or_else(|| need(Query::Windows))
}

pub(crate) fn verdict(state: &State, application: &Application) -> Flow<Verdict> {
    let (windows, home, none) = (windows(state)?, &state.settings.namespace, BTreeMap::new());
    let mut selectors = windows.iter().filter_map(|window| namespace_selector(window, home));
    let labels = match selectors.any(|selector| *selector != LabelSelector::default()) {
        true => state.answers.namespace_labels.as_ref().ok_or_else(|| need(Query::NamespaceLabels))?,
        false => &none,
    };
    let selected: Vec<_> = windows.iter().filter(|window| selects(window, home, application, labels)).collect();
    Ok(judge(&selected, state.now.time))
}
