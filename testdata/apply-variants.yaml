# For the comparison with kubectl apply. A manifest is `base` with one value for each path; "absent" sets nothing.
# A kind with `pod` gets the paths of the first document below that place.
paths:
  serviceAccountName: [absent, default, other, null]
  nodeSelector: [absent, {a: b}, {c: d}, {}, null]
  tolerations: [absent, [], [{operator: Exists}], null]
  securityContext: [absent, {}, {runAsUser: 1000}, {fsGroup: 5, seccompProfile: {type: RuntimeDefault}}, null]
  dnsPolicy: [absent, Default]
  imagePullSecrets: [absent, [{name: a}], [{name: b}, {name: a}]]
  volumes:
    - absent
    - [{name: v}]
    - [{name: v, emptyDir: {}}]
    - [{name: v, configMap: {name: c}}]
    - [{name: v, secret: {secretName: s}}, {name: w, hostPath: {path: /tmp}}]
  containers/0/image: ["busybox:1.36", "busybox:latest"]
  containers/0/env:
    - absent
    - null
    - [{name: A, value: "1"}]
    - [{name: A, value: ""}, {name: B, value: null}]
    - [{name: B, value: "2"}, {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
  containers/0/ports:
    - absent
    - [{containerPort: 80, name: http}]
    - [{containerPort: 81, name: http}]
    - [{containerPort: 80, protocol: UDP}, {containerPort: 80}]
  containers/0/livenessProbe:
    - absent
    - null
    - {httpGet: {port: 80}}
    - {tcpSocket: {port: 80}, periodSeconds: 5}
    - {exec: {command: ["true"]}, httpGet: null}
  containers/0/resources: [absent, {}, {limits: {cpu: 0.5}}, {requests: {memory: 1024Mi}, limits: null}]
---
base: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}}
pod: spec/template/spec
paths:
  spec/strategy: [absent, {}, {type: Recreate}, {type: Recreate, rollingUpdate: null}, {rollingUpdate: {maxSurge: 2}}]
  spec/template/metadata/annotations: [absent, null, {a: b}, {a: null, c: d}]
---
base: {apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}}
pod: spec/template/spec
paths:
  spec/updateStrategy: [absent, {type: OnDelete}, {type: RollingUpdate}, {rollingUpdate: {partition: 1}}]
  spec/persistentVolumeClaimRetentionPolicy: [absent, {whenScaled: Delete}]
---
base:
  apiVersion: apps/v1
  kind: DaemonSet
  spec:
    selector: {matchLabels: {a: b}}
    template:
      metadata: {labels: {a: b}}
      spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}}}
pod: spec/template/spec
paths:
  spec/updateStrategy: [absent, {type: OnDelete}, {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}]
---
base: {apiVersion: batch/v1, kind: CronJob, spec: {suspend: true, schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never}}}}}}
pod: spec/jobTemplate/spec/template/spec
paths:
  spec/concurrencyPolicy: [absent, Forbid]
  spec/jobTemplate/metadata: [absent, {creationTimestamp: null}, {labels: {a: b}}]
---
base: {apiVersion: batch/v1, kind: Job, spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: main, image: a}]}}}}
paths:
  spec/activeDeadlineSeconds: [absent, 600, null]
  spec/backoffLimit: [absent, 2]
  spec/template/spec/nodeSelector: [absent, {a: b}]
---
base: {apiVersion: v1, kind: Service}
paths:
  spec:
    - {}
    - {type: NodePort}
    - {type: NodePort, externalTrafficPolicy: Local}
    - {type: LoadBalancer}
    - {type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerSourceRanges: [10.0.0.0/8]}
    - {type: ExternalName, externalName: a.example}
    - {clusterIP: ""}
    - {clusterIP: None}
  spec/sessionAffinity: [absent, ClientIP, None]
  spec/ports:
    - [{port: 80}]
    - [{name: http, port: 80, nodePort: null}]
    - [{name: http, port: 81, targetPort: web}]
    - [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]
---
base: {apiVersion: v1, kind: ConfigMap}
paths:
  data: [absent, null, {}, {a: "1"}, {a: "", b: null}]
  binaryData: [absent, {c: AAE=}, {a: AAE=}]
  metadata/labels: [absent, null, {a: b}, {a: null}]
  metadata/annotations/flag: [null]
  immutable: [absent, absent, false, true]
---
base: {apiVersion: v1, kind: Secret}
paths:
  data: [absent, null, {a: YQ==}, {b: ""}]
  stringData: [absent, {c: null}, {a: null}]
  type: [absent, Opaque, example.com/other]
---
base: {apiVersion: v1, kind: ServiceAccount}
paths:
  secrets: [absent, [{name: a}], [{name: b}]]
  imagePullSecrets: [absent, null, [], [{name: a}, {name: a}]]
  automountServiceAccountToken: [absent, false, null]
---
base: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
paths:
  spec/volumeMode: [absent, Filesystem, null]
  spec/storageClassName: [absent, null, slow]
---
base: {apiVersion: v1, kind: LimitRange}
paths:
  spec/limits: [[], [{type: Container, max: {cpu: 8}}], [{type: Container, defaultRequest: {cpu: 1m}, min: null}]]
---
base: {apiVersion: v1, kind: ResourceQuota}
paths:
  spec/hard: [absent, {pods: 100}, {count/leases.coordination.k8s.io: "90"}, {pods: null}]
---
base: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
paths:
  spec/minReplicas: [absent, 2, null]
  spec/behavior: [absent, null, {scaleDown: {stabilizationWindowSeconds: 10}}, {scaleUp: {selectPolicy: Disabled}}]
  spec/metrics: [absent, [], [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]]
---
base: {apiVersion: policy/v1, kind: PodDisruptionBudget}
paths:
  spec: [{minAvailable: 1}, {maxUnavailable: 50%}, {minAvailable: null, maxUnavailable: 1}]
  spec/selector: [{matchLabels: {a: c}}, {matchExpressions: [{key: d, operator: Exists}]}]
---
base: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}
paths:
  spec/podSelector: [{}, {matchLabels: {a: b}}, {matchLabels: null}]
  spec/ingress: [absent, [], [{}], [{ports: [{port: 80}]}]]
  spec/egress: [absent, [{to: [{namespaceSelector: {}}]}]]
  spec/policyTypes: [absent, [Ingress, Egress]]
---
base: {apiVersion: networking.k8s.io/v1, kind: Ingress}
paths:
  spec/defaultBackend:
    - {service: {name: a, port: {number: 80}}}
    - {service: {name: a, port: {name: http}}}
    - {resource: {kind: Bucket, name: a}}
  spec/tls: [absent, null, [{hosts: [a.example]}]]
---
base: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
paths:
  rules: [absent, [], null, [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: null}]]
---
base: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}
paths:
  roleRef: [{kind: ClusterRole, name: view}, {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, {kind: ClusterRole, name: edit}]
  subjects: [absent, [{kind: User, name: nobody}], [{kind: ServiceAccount, name: other, apiGroup: ""}]]
---
base: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4}
paths:
  endpoints: [[], [{addresses: [10.1.0.1]}], [{addresses: [10.1.0.2], conditions: {ready: null}}]]
  ports: [absent, [{port: 80}]]
