# An autoscaler scales on utilization, and its target requests nothing.
# expect: ResourceRequestMissing HorizontalPodAutoscaler/web
# says: requests no cpu
# simulated: in the twin, a custom resource stands in for metrics-server
# beforehand: predicted at spec.metrics[0]
#+ ---
#+ apiVersion: apiextensions.k8s.io/v1
#+ kind: CustomResourceDefinition
#+ metadata: {name: pods.metrics.k8s.io, annotations: {scenario/role: unmanaged, scenario/until: Established, api-approved.kubernetes.io: unapproved}}
#+ spec:
#+   group: metrics.k8s.io
#+   scope: Namespaced
#+   names: {kind: PodMetrics, plural: pods, singular: podmetrics}
#+   versions:
#+     - {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
#+ ---
#+ apiVersion: metrics.k8s.io/v1beta1
#+ kind: PodMetrics
#+ metadata: {name: web-0, annotations: {scenario/role: unmanaged}, labels: {app: web}}
#+ timestamp: "2100-01-01T00:00:00Z"
#+ window: 15s
#+ containers: [{name: app, usage: {cpu: 1m}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web, annotations: {scenario/until: readyReplicas}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
#+           resources: {requests: {cpu: 5m}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web, annotations: {scenario/until: conditions}}
spec:
  maxReplicas: 1
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: web}
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
