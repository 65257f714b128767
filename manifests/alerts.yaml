# Prometheus alert rules for the ksync controller. For the Prometheus Operator, use this as a PrometheusRule's spec.
groups:
- name: ksync
  rules:
  - alert: KsyncWatchStale
    expr: ksync_watch_unconfirmed_seconds > 180
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: ksync's watch of {{ $labels.kind }} is stale. The controller's /readyz says why.
  - alert: KsyncWriteLoop
    # A rollout is a burst. Writes in every five minutes of an hour are not. ksync reports the loops it knows of.
    expr: |
      ksync_application_causes{reason=~"FieldFight|RewriteLoop"} > 0
      or (increase(ksync_writes_total[5m]) > 0 unless ignoring(target, cache) increase(ksync_renders_total{cache="miss"}[1h]) > 0)
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: ksync is caught in a loop of writes. Look for FieldFight and RewriteLoop, and at its Events.
  - alert: KsyncApplicationStuck
    expr: sum without (sync, health, stalled) (ksync_applications{stalled="true"} or ksync_applications{health=~"Degraded|Unknown", sync!="AwaitingApproval"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} Applications are stalled or not Healthy. Run `ksync apps -A`.'
  - alert: KsyncApplicationDegraded
    # It has the Application's namespace and name, by which Alertmanager can route it to a team.
    expr: max by (namespace, name) (ksync_application_state{health="Degraded"} or ksync_application_state{stalled="true", health!="Suspended"})
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Run `ksync diagnose {{ $labels.name }} -n {{ $labels.namespace }}`.
