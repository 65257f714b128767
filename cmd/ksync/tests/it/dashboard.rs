//! The metrics of single Applications, and the dashboard's queries against a real Prometheus.

use std::process::{Child, Command};

use ksync_testkit::programs::{Program, path_of};

use crate::support::*;

struct Prometheus {
    process: Child,
    address: String,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    fn scraping(target: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let job = json!({"job_name": "ksync", "scrape_interval": "200ms", "static_configs": [{"targets": [target]}]});
        std::fs::write(folder.path().join("prometheus.yml"), json!({"scrape_configs": [job]}).to_string()).unwrap();
        let (log, mut command) = (folder.path().join("log"), Command::new(path_of(Program::Prometheus)));
        command.current_dir(&folder).args(["--config.file=prometheus.yml", "--web.listen-address=127.0.0.1:0"]);
        ksync_testkit::die_with_this_thread(command.stderr(std::fs::File::create(&log).unwrap()));
        let process = command.spawn().unwrap();
        let address = eventually("Prometheus listens", || {
            let log = std::fs::read_to_string(&log).unwrap();
            let line = log.lines().find(|line| line.contains("Listening on")).ok_or_else(|| log.clone())?;
            Ok(line.rsplit("address=").next().unwrap().to_owned())
        });
        Self { process, address, _folder: folder }
    }

    /// Waits until the query has a first value that meets the condition.
    #[track_caller]
    fn wait(&self, query: &str, holds: impl Fn(f64) -> bool) {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        eventually(query, || {
            let answer = http_get(&self.address, &format!("/api/v1/query?query={encoded}"), "");
            let body: Value = serde_json::from_str(answer.rsplit("\r\n\r\n").next().unwrap()).unwrap_or_default();
            let value = body["data"]["result"][0]["value"][1].as_str().and_then(|value| value.parse().ok());
            value.filter(|value| holds(*value)).map(drop).ok_or(answer)
        });
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn every_query_of_the_dashboard_has_an_answer() {
    let f = Fixture::with_flags("dashboard", "--metrics-bind-address 127.0.0.1:0");
    let prometheus = Prometheus::scraping(&f.address_of("/metrics"));
    f.deploy("web", json!({}), &[("web/app.yaml", &config_map("a", "1"))]);
    let series = |name: &str| format!("ksync_{name}{{namespace=\"{}\",name=\"web\"}}", f.ns);
    prometheus.wait(&series("deployments_total"), |count| count == 1.0);
    f.ns.delete("configmap/a");
    f.wait_app("web", "is Degraded", |status| status.health.state == HealthState::Degraded);
    f.update("web", &config_map("a", "2"));
    f.ksync("rollback web").ok();
    for (name, wanted) in [
        ("deployments_total", 2.0),
        ("deliveries_total", 2.0),
        ("deployment_failures_total", 1.0),
        ("recoveries_total", 1.0),
    ] {
        prometheus.wait(&series(name), |count| count == wanted);
    }
    let dashboard: Value = serde_json::from_str(include_str!("../../../../manifests/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(panels.len() > 4);
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let variables =
            [("$namespace", f.ns.name()), ("$__range_s", "3600"), ("$__range", "1h"), ("$__rate_interval", "5m")];
        let query = variables
            .iter()
            .fold(target["expr"].as_str().unwrap().to_owned(), |query, (name, value)| query.replace(name, value));
        prometheus.wait(&query, f64::is_finite);
    }
}
