//! A label selector as kubectl's `-l` takes it.

use ksync_api::{LabelOperator, LabelRequirement, LabelSelector};

/// `None` if it is not a selector. The API server checks the keys and the values.
pub fn parse_selector(text: &str) -> Option<LabelSelector> {
    let (mut selector, mut is_in_list) = (LabelSelector::default(), false);
    let terms = text.split(|letter| {
        is_in_list = (is_in_list || letter == '(') && letter != ')';
        letter == ',' && !is_in_list
    });
    for term in terms {
        selector.match_expressions.push(requirement(term.trim())?);
    }
    Some(selector)
}

fn requirement(term: &str) -> Option<LabelRequirement> {
    let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
        let (key, operator) = match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => (key, LabelOperator::In),
            [key, "notin"] => (key, LabelOperator::NotIn),
            _ => return None,
        };
        (key, operator, list.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, LabelOperator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, LabelOperator::In, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, LabelOperator::DoesNotExist, Vec::new())
    } else {
        (term, LabelOperator::Exists, Vec::new())
    };
    let (key, values) = (key.trim().to_owned(), values.into_iter().map(|value| value.trim().to_owned()).collect());
    let is_key = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    is_key.then_some(LabelRequirement { key, operator, values })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_selects_what_kubectl_would() {
        let labels = [("team".into(), "shop".into()), ("tier".into(), "front".into())].into();
        let selects = |text| parse_selector(text).map(|selector| selector.matches(&labels));
        for text in ["team=shop", "team == shop,tier", "tier in (back, front), !env", "env!=prod", "env notin (a,b)"] {
            assert_eq!(selects(text), Some(true), "{text}");
        }
        for text in ["team=shop,team=bank", "team!=shop", "!team", "env", "tier notin (front)"] {
            assert_eq!(selects(text), Some(false), "{text}");
        }
        for text in ["", "team=shop,", "tier in (front", "tier of (front)", "size>1"] {
            assert_eq!(selects(text), None, "{text}");
        }
    }
}
