//! Argo CD's Helm parameters.

use serde_json::{Value, json};

use crate::input::Field;

/// `None` if it has one of Argo CD's variables.
pub(super) fn convert(parameter: &Field) -> Option<Value> {
    let (name, value) = (parameter.get("name"), parameter.get("value"));
    let text = if value.is_set() { value.value.as_str()? } else { "" };
    // `$$` is a dollar sign, and any other begins a variable.
    if text.replace("$$", "").contains('$') {
        return None;
    }
    let mut converted = json!({"name": name.text()?, "value": text.replace("$$", "$")});
    value.take();
    if parameter.get("forceString").flag() {
        converted["forceString"] = true.into();
    }
    Some(converted)
}
