//! Who someone is to Kubernetes.

use serde::{Deserialize, Serialize};
use serde_json::Value;

const RESERVED: &str = "system:";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Identity {
    /// The console impersonates them.
    Person { user: String, groups: Vec<String> },
    /// The API server gets the token as it is.
    Token { user: String, token: String },
}

/// How a provider's claims become a user and groups.
#[derive(Clone, Default)]
pub struct Mapping {
    pub username_claim: String,
    pub groups_claim: String,
    pub username_prefix: String,
    pub groups_prefix: String,
    /// With their prefix. Empty for all.
    pub allowed_users: Vec<String>,
    /// With their prefix. `None` for all.
    pub allowed_groups: Option<Vec<String>>,
}

/// A header would lose the spaces around a name, and so turn it into another.
fn is_safe(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.contains(char::is_control) && !name.starts_with(RESERVED)
}

impl Mapping {
    pub(super) fn identity(&self, claims: &Value) -> Result<Identity, String> {
        let claim = &self.username_claim;
        let name = claims[claim].as_str().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| {
            format!("The provider has sent no claim {claim}. Check `--username-claim` and `--oidc-scopes`.")
        })?;
        if claim == "email" && (claims["email_verified"] == false || claims["email_verified"] == "false") {
            return Err(format!("The provider has not verified the address {name}."));
        }
        let listed = claims[&self.groups_claim]
            .as_array()
            .map_or(std::slice::from_ref(&claims[&self.groups_claim]), Vec::as_slice);
        let groups = listed.iter().filter_map(Value::as_str).map(|group| format!("{}{group}", self.groups_prefix));
        self.limited(format!("{}{name}", self.username_prefix), groups.collect())
    }

    /// Also for a session from before the limits were changed.
    pub(super) fn limited(&self, user: String, mut groups: Vec<String>) -> Result<Identity, String> {
        if !is_safe(&user) {
            return Err(format!("The name {user:?} is reserved, or has spaces or control characters around it."));
        }
        if !self.allowed_users.is_empty() && !self.allowed_users.contains(&user) {
            return Err(format!("{user} is not among those who may use this console."));
        }
        groups.retain(|group| {
            is_safe(group) && self.allowed_groups.as_ref().is_none_or(|allowed| allowed.contains(group))
        });
        groups.sort();
        groups.dedup();
        Ok(Identity::Person { user, groups })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nobody_becomes_a_system_user_or_joins_a_system_group() {
        let bare = Mapping { username_claim: "email".into(), groups_claim: "groups".into(), ..Mapping::default() };
        let person = |user: &str, groups: &[&str]| {
            Ok(Identity::Person { user: user.into(), groups: groups.iter().map(|&one| one.into()).collect() })
        };
        let claims = json!({"email": "ada", "groups": ["system:masters", " system:masters", "ops", "dev"]});
        assert_eq!(bare.identity(&claims), person("ada", &["dev", "ops"]));
        for claims in [
            json!({"email": "system:admin"}),
            json!({"email": "\tsystem:admin"}),
            json!({"email": "ada", "email_verified": false}),
            json!({}),
        ] {
            assert!(bare.identity(&claims).is_err(), "{claims}");
        }
        let limited = Mapping {
            username_prefix: "oidc:".into(),
            groups_prefix: "oidc:".into(),
            allowed_users: vec!["oidc:ada".into()],
            allowed_groups: Some(vec!["oidc:ops".into()]),
            ..bare
        };
        assert_eq!(limited.identity(&claims), person("oidc:ada", &["oidc:ops"]));
        assert!(limited.identity(&json!({"email": "bob"})).is_err());
    }
}
