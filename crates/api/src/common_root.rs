//! Which failures have their root in an object that several Applications share.

use crate::{Application, ApplicationStatus, Condition, reason};

const OF_REPOSITORY: [&str; 5] = [
    reason::INVALID_URL,
    reason::FETCH_FAILED,
    reason::INVALID_CREDENTIALS,
    reason::AUTHENTICATION_FAILED,
    reason::REPOSITORY_NOT_FOUND,
];
const OF_ACCOUNT: [&str; 2] = [reason::FORBIDDEN, reason::SERVICE_ACCOUNT_NOT_FOUND];

impl Application {
    /// The name of its Repository, if a failure with this reason comes from there.
    pub fn repository_at_fault(&self, status: &ApplicationStatus, reason: &str) -> Option<&str> {
        let outage = Condition::find(&status.conditions, Condition::SOURCE_READY);
        // The fetch of a chart fails with the same reasons.
        let has_chart = self.spec.source.chart().is_some();
        let is_at_fault =
            outage.is_some_and(|outage| outage.reason == reason) || (!has_chart && OF_REPOSITORY.contains(&reason));
        self.spec.source.repository().filter(|_| is_at_fault)
    }
}

impl ApplicationStatus {
    /// The name of the service account, if a failure with this reason comes from there.
    pub fn account_at_fault(&self, reason: &str) -> Option<&str> {
        self.service_account_name.as_deref().filter(|_| OF_ACCOUNT.contains(&reason))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_failed_fetch_is_the_repositorys_fault_unless_it_may_be_that_of_a_chart() {
        let application = |render| -> Application {
            let source = json!({"repositoryRef": {"name": "platform"}, "render": render});
            from_value(json!({"metadata": {"name": "web"}, "spec": {"source": source}})).unwrap()
        };
        let chart = json!({"repository": "https://charts.example.com", "name": "web", "version": "1.0.0"});
        let (plain, with_chart) = (application(json!({})), application(json!({"helm": {"chart": chart}})));
        let outage = json!({"type": "SourceReady", "status": "False", "reason": "FetchFailed",
            "lastTransitionTime": crate::Time::default()});
        let (quiet, down) = (ApplicationStatus::default(), from_value(json!({"conditions": [outage]})).unwrap());

        assert_eq!(plain.repository_at_fault(&quiet, reason::FETCH_FAILED), Some("platform"));
        assert_eq!(plain.repository_at_fault(&down, reason::FORBIDDEN), None);
        assert_eq!(with_chart.repository_at_fault(&quiet, reason::FETCH_FAILED), None);
        assert_eq!(with_chart.repository_at_fault(&down, reason::FETCH_FAILED), Some("platform"));
    }
}
