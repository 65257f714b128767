# Operators for networking, security and monitoring. The format is in docs/reference/operators.md.

cert-manager:
  - groups: [cert-manager.io]
    kinds: [Certificate]
    rules:
      # A renewal that fails leaves a certificate that still works.
      - Degraded: status.conditions[type=Issuing,reason=Failed] = False and status.conditions[type=Ready] != True
  - groups: [cert-manager.io]
    kinds: [CertificateRequest]
    rules:
      - Degraded: status.conditions[type=Denied|InvalidRequest] = True
  - groups: [acme.cert-manager.io]
    messages: [status.reason]
    rules:
      - Degraded: status.state = invalid|expired|errored
      - Healthy: status.state = valid
      - Progressing: status.state = *

Cilium:
  - groups: [cilium.io]
    nature: Passive

Contour:
  - groups: [projectcontour.io]
    kinds: [HTTPProxy]
    messages: ["status.conditions[type=Valid].errors[].message", status.description]
    rules:
      - Degraded: status.currentStatus = invalid
      - Progressing: status.currentStatus = orphaned

External Secrets:
  - groups: [external-secrets.io]
    kinds: [ClusterExternalSecret]
    messages: ["status.failedNamespaces[].reason"]
    rules:
      - Degraded: status.conditions[type=Ready] = False
      - Degraded: status.failedNamespaces = *
  - groups: [generators.external-secrets.io]
    nature: Passive

Gatekeeper:
  - groups: [templates.gatekeeper.sh]
    kinds: [ConstraintTemplate]
    messages: ["status.byPod[].errors[].message"]
    rules:
      - Degraded: status.byPod[].errors = *
      - Healthy: status.created = true
      - Progressing: status.created = false
  - groups: [constraints.gatekeeper.sh, mutations.gatekeeper.sh, config.gatekeeper.sh]
    nature: Passive

Gateway API:
  - groups: [gateway.networking.k8s.io]
    kinds: ["*Route"]
    rules:
      # The diagnosis of routes looks for the cause, and decides whether it is Degraded.
      - Progressing: status.parents[].conditions[type=Accepted|ResolvedRefs] = False
      - Healthy: status.parents[].conditions[type=Accepted] = True
  - groups: [gateway.networking.k8s.io]
    kinds: [ReferenceGrant]
    nature: Passive

Gloo Edge:
  - groups: [gateway.solo.io, gloo.solo.io]
    nature: Passive
    messages: [status.statuses.*.reason, status.reason]
    rules:
      # A warning means that a part of it is not served, such as a route to an upstream that is not there yet.
      - Degraded: status.statuses.*.state = Rejected|2
      - Progressing: status.statuses.*.state = Pending|Warning|0|3
      # Early versions have one state, which is a number.
      - Degraded: status.state = Rejected|2
      - Progressing: status.state = Pending|Warning|0|3

Grafana Operator:
  - groups: [grafana.integreatly.org]
    kinds: [Grafana]
    messages: [status.lastMessage]
    rules:
      - Degraded: status.stageStatus = failed
      - Progressing: status.stageStatus = in progress
  - groups: [grafana.integreatly.org]
    rules:
      - Degraded: status.conditions[type=InvalidSpec|*LoopDetected] = True
      - Degraded: status.conditions[type=*Synchronized] = False
      - Progressing: status.conditions[type=NoMatchingInstance|NoMatchingFolder] = True
      - Progressing: status.NoMatchingInstances = true

Istio:
  - groups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]
    nature: Passive

Keycloak:
  - groups: [k8s.keycloak.org]
    kinds: [Keycloak]
    nature: Reports
    rules:
      - Degraded: status.conditions[type=HasErrors] = True
      - Progressing: status.conditions[type=RollingUpdate] = True

Kyverno:
  - groups: [kyverno.io]
    nature: Passive

MetalLB:
  - groups: [metallb.io]
    nature: Passive

OpenTelemetry Operator:
  - groups: [opentelemetry.io]
    kinds: [OpenTelemetryCollector]
    nature: Passive
    rules:
      # A sidecar has no Pods of its own.
      - Healthy: spec.mode = sidecar
      - Progressing: status.scale.statusReplicas = 0/* and status.scale.statusReplicas != 0/0
  - groups: [opentelemetry.io]
    kinds: [Instrumentation]
    nature: Passive

Prometheus Operator:
  - groups: [monitoring.coreos.com]
    kinds: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]
    nature: Reports
    rules:
      - Degraded: status.conditions[type=Reconciled] = False
      - Healthy: spec.replicas = 0
      # Degraded means here that only some of the Pods are ready, as in any rolling update.
      - Progressing: status.conditions[type=Available] = False|Degraded|Unknown
  - groups: [monitoring.coreos.com]
    nature: Passive

Sealed Secrets:
  - groups: [bitnami.com]
    kinds: [SealedSecret]
    rules:
      - Degraded: status.conditions[type=Synced] = False

Traefik:
  - groups: [traefik.io, traefik.containo.us]
    nature: Passive
