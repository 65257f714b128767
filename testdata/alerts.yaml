# For `promtool test rules`.
rule_files: [../manifests/alerts.yaml]
evaluation_interval: 1m
tests:
- interval: 1m
  input_series:
  - {series: 'ksync_watch_unconfirmed_seconds{kind="Pod"}', values: 0+60x10}
  - {series: 'ksync_watch_unconfirmed_seconds{kind="Secret"}', values: 20+0x10}
  alert_rule_test:
  - {eval_time: 3m, alertname: KsyncWatchStale, exp_alerts: []}
  - eval_time: 8m
    alertname: KsyncWatchStale
    exp_alerts:
    - exp_labels: {severity: warning, kind: Pod}
      exp_annotations: {summary: "ksync's watch of Pod is stale. The controller's /readyz says why."}
- interval: 1m
  input_series:
  - {series: 'ksync_writes_total{instance="looping", target="managed"}', values: 0+6x90}
  - {series: 'ksync_renders_total{instance="looping", cache="miss"}', values: 7+0x90}
  - {series: 'ksync_writes_total{instance="busy", target="managed"}', values: 0+6x90}
  - {series: 'ksync_renders_total{instance="busy", cache="miss"}', values: 0+1x90}
  - {series: 'ksync_application_causes{instance="busy", reason="FieldFight"}', values: 1+0x90}
  - {series: 'ksync_writes_total{instance="quiet", target="managed"}', values: 9+0x90}
  alert_rule_test:
  - eval_time: 80m
    alertname: KsyncWriteLoop
    exp_alerts:
    - exp_labels: {severity: warning, instance: looping, target: managed}
      exp_annotations: {summary: "ksync is caught in a loop of writes. Look for FieldFight and RewriteLoop, and at its Events."}
    - exp_labels: {severity: warning, instance: busy, reason: FieldFight}
      exp_annotations: {summary: "ksync is caught in a loop of writes. Look for FieldFight and RewriteLoop, and at its Events."}
- interval: 1m
  input_series:
  - {series: 'ksync_applications{sync="OutOfSync", health="Healthy", stalled="true"}', values: 1+0x40}
  - {series: 'ksync_applications{sync="Synced", health="Degraded", stalled="false"}', values: 2+0x40}
  - {series: 'ksync_applications{sync="Synced", health="Progressing", stalled="false"}', values: 50+0x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: KsyncApplicationStuck, exp_alerts: []}
  - eval_time: 35m
    alertname: KsyncApplicationStuck
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "3 Applications are stalled or not Healthy. Run `ksync apps -A`."}
- interval: 1m
  input_series:
  - {series: 'ksync_application_state{namespace="shop", name="web", health="Degraded", stalled="false"}', values: 1+0x20}
  - {series: 'ksync_application_state{namespace="shop", name="db", health="Healthy", stalled="false"}', values: 1+0x20}
  - {series: 'ksync_application_state{namespace="shop", name="old", health="Suspended", stalled="true"}', values: 1+0x20}
  alert_rule_test:
  - {eval_time: 10m, alertname: KsyncApplicationDegraded, exp_alerts: []}
  - eval_time: 18m
    alertname: KsyncApplicationDegraded
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop, name: web}
      exp_annotations: {summary: "Run `ksync diagnose web -n shop`."}
