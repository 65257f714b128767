apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: repositories.sync.kuvryn.io
spec:
  group: sync.kuvryn.io
  names:
    categories:
    - ksync
    kind: Repository
    plural: repositories
    shortNames:
    - repo
    - repos
    singular: repository
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.git.url
      name: URL
      type: string
    - jsonPath: .status.observedRevision
      name: Revision
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A git repository that ksync polls. Applications in the same namespace deploy from it.
        properties:
          spec:
            description: Where the repository is and how often to fetch it.
            properties:
              applicationConfigPaths:
                description: |-
                  Files in the repository that define Applications. Each is a relative path to a file named .ksync.yaml.
                  Default: the one at the root, if there is one.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 256
                type: array
              applicationPolicy:
                description: "What those files may switch on. Default: nothing."
                properties:
                  allowAdopt:
                    description: "Allows sync.conflictPolicy: adopt."
                    type: boolean
                  allowAutomatic:
                    description: Allows sync.automatic and sync.selfHeal.
                    type: boolean
                  allowDeleteManagedResources:
                    description: "Allows deletionPolicy: DeleteManagedResources."
                    type: boolean
                  allowPrune:
                    description: Allows sync.prune.
                    type: boolean
                type: object
              applicationServiceAccountName:
                description: The service account of every Application that those files define.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              git:
                description: The git remote.
                properties:
                  auth:
                    description: "Credentials, in a Secret labelled sync.kuvryn.io/git-credentials: \"true\"."
                    nullable: true
                    properties:
                      secretRef:
                        description: The Secret, in the same namespace.
                        properties:
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  revision:
                    description: "A branch, tag or commit. Default: the remote's HEAD."
                    maxLength: 256
                    nullable: true
                    type: string
                  url:
                    description: An https, ssh or scp-style address. Plain http and git addresses work without credentials only.
                    maxLength: 2048
                    minLength: 1
                    type: string
                  verify:
                    description: Keys that must have signed a commit for it to deploy, in a Secret with the same label.
                    nullable: true
                    properties:
                      secretRef:
                        description: The Secret, in the same namespace.
                        properties:
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                required:
                - url
                type: object
              pollInterval:
                description: "How often to fetch. Default: 60s."
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least one second, such as 90s, 5m or 1h30m
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')
              type:
                description: The kind of repository. Only git exists.
                enum:
                - git
                - null
                nullable: true
                type: string
            required:
            - git
            type: object
          status:
            description: What the last fetch found.
            nullable: true
            properties:
              conditions:
                description: Ready says why a fetch, or reading the Applications in the repository, failed.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: The same for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A CamelCase word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastFetchedAt:
                description: When a fetch last moved observedRevision.
                format: date-time
                nullable: true
                type: string
              lastHandledRequest:
                description: The last value of the annotation sync.kuvryn.io/requested-at that a fetch has answered.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              observedRevision:
                description: The commit that spec.git.revision names.
                nullable: true
                type: string
              state:
                default: Unknown
                description: Whether the last fetch worked.
                enum:
                - Unknown
                - Ready
                - Failed
                type: string
            type: object
        required:
        - spec
        title: Repository
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.sync.kuvryn.io
spec:
  group: sync.kuvryn.io
  names:
    categories:
    - ksync
    kind: Application
    plural: applications
    shortNames:
    - app
    - apps
    singular: application
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.sync.state
      name: Sync
      type: string
    - jsonPath: .status.health.state
      name: Health
      type: string
    - jsonPath: .status.deployedRevision
      name: Revision
      type: string
    - jsonPath: .status.topCause
      name: Cause
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A folder of a repository that ksync keeps deployed, and explains when it is unhealthy.
        properties:
          spec:
            description: What to deploy, where, and under which rules.
            properties:
              decryption:
                description: How to decrypt encrypted files.
                nullable: true
                properties:
                  provider:
                    description: The format of the encrypted files.
                    enum:
                    - sops
                    type: string
                  secretRef:
                    description: "A Secret labelled sync.kuvryn.io/decryption-key: \"true\", with age keys in entries named *.agekey."
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                required:
                - provider
                - secretRef
                type: object
              deletionPolicy:
                description: "What happens to the managed objects when the Application is deleted. Default: Orphan."
                enum:
                - Orphan
                - DeleteManagedResources
                type: string
              dependsOn:
                description: Applications in this namespace that must be Ready before a rollout of this one starts.
                items:
                  description: Names an object in the same namespace.
                  properties:
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
              destination:
                description: Where they go.
                properties:
                  namespace:
                    description: "The namespace of objects that name none. Default: the Application's own."
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
              health:
                description: How long to wait for health.
                properties:
                  timeout:
                    description: "How long each wave or hook may take to become Healthy before the attempt fails. Default: 5m."
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least one second, such as 90s, 5m or 1h30m
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')
                type: object
              history:
                description: How many Revisions to keep.
                properties:
                  limit:
                    description: "The number of Revisions to keep. The newest, the deployed and the last good one always stay. Default: 20."
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              serviceAccountName:
                description: |-
                  The service account, in this namespace, as which everything is read, applied and deleted.
                  Required unless the controller has --default-service-account.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              source:
                description: Where the manifests come from.
                properties:
                  path:
                    description: "The folder to render, relative to the repository's root. Default: the root."
                    maxLength: 1024
                    type: string
                  render:
                    description: How to turn the folder into objects.
                    properties:
                      helm:
                        description: Settings for a Helm chart.
                        nullable: true
                        properties:
                          chart:
                            description: A chart from a chart repository, in place of one in git.
                            nullable: true
                            properties:
                              digest:
                                description: The SHA-256 of the chart's archive, as sha256:HEX. Any other archive is refused. A Revision always has it.
                                nullable: true
                                pattern: ^sha256:[0-9a-f]{64}$
                                type: string
                              name:
                                description: The chart's name.
                                type: string
                              repository:
                                description: An https:// or oci:// address.
                                type: string
                              secretRef:
                                description: "Credentials, in a Secret labelled sync.kuvryn.io/registry-credentials: \"true\"."
                                nullable: true
                                properties:
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    type: string
                                required:
                                - name
                                type: object
                              version:
                                description: An exact version. Ranges are refused.
                                type: string
                            required:
                            - name
                            - repository
                            - version
                            type: object
                          releaseName:
                            description: "The chart's .Release.Name. Default: the Application's name."
                            maxLength: 53
                            nullable: true
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          values:
                            description: Inline values. They win over all others.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          valuesFiles:
                            description: Values files, relative to the repository's root. Later ones win.
                            items:
                              type: string
                            type: array
                          valuesFrom:
                            description: Values kept in the Application's namespace and read as its service account. They win over valuesFiles.
                            items:
                              properties:
                                key:
                                  description: "The entry that holds the values, as YAML. Default: values.yaml."
                                  nullable: true
                                  type: string
                                kind:
                                  description: The kind of object that holds the values.
                                  enum:
                                  - ConfigMap
                                  - Secret
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                            type: array
                        type: object
                      type:
                        description: "The renderer. Default: helm for a folder with Chart.yaml, kustomize for one with a kustomization, else yaml."
                        enum:
                        - yaml
                        - kustomize
                        - helm
                        - null
                        nullable: true
                        type: string
                    type: object
                  repositoryRef:
                    description: The Repository, in the same namespace. Optional when render.helm.chart is set.
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  revision:
                    description: "A branch, tag or commit. Default: the Repository's. On a Revision it is always a commit."
                    maxLength: 256
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set repositoryRef, or render.helm.chart for a chart from a chart repository
                  rule: has(self.repositoryRef) || (has(self.render) && has(self.render.helm) && has(self.render.helm.chart))
              strategy:
                description: How a rollout goes, and what happens when it fails.
                properties:
                  failurePolicy:
                    description: What happens when a rollout fails.
                    properties:
                      action:
                        description: |-
                          What to do once the attempts are used up: pause leaves things as they are, rollback restores the
                          last Healthy Revision. Default: pause.
                        enum:
                        - pause
                        - rollback
                        type: string
                      maxAttempts:
                        description: |-
                          How often to try a Revision; a plan that the server refuses counts. Default: one rollout, and a refused
                          plan, which writes nothing, is checked again until it passes.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      timeout:
                        description: "The longest that one attempt may take, all waves and hooks together. Default: only health.timeout applies."
                        maxLength: 32
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of at least one second, such as 90s, 5m or 1h30m
                          rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')
                    type: object
                  type:
                    description: "How objects are updated. Only rolling exists: in place, wave by wave."
                    enum:
                    - rolling
                    - null
                    nullable: true
                    type: string
                type: object
              suspend:
                description: Stops all syncing, self-healing and pruning until it is false again.
                type: boolean
              sync:
                description: What ksync may do without asking.
                properties:
                  automatic:
                    description: Applies each new plan without waiting for approval.
                    type: boolean
                  conflictPolicy:
                    description: |-
                      What to do about a field that another manager has set to another value: fail blocks the sync,
                      adopt takes the field, yield leaves it to its manager. Default: fail.
                    enum:
                    - fail
                    - adopt
                    - yield
                    type: string
                  createNamespace:
                    description: Creates the destination namespace if it does not exist. It is never deleted.
                    type: boolean
                  ignoreFields:
                    description: Fields that are set when an object is created, and never compared or changed afterwards.
                    items:
                      properties:
                        group:
                          description: "The objects' API group; \"\" is the core group. Default: any."
                          nullable: true
                          type: string
                        kind:
                          description: "The objects' kind. Default: any."
                          nullable: true
                          type: string
                        name:
                          description: "The object's name. Default: any."
                          nullable: true
                          type: string
                        paths:
                          description: |-
                            Paths as plans print them, such as spec.template.spec.containers[name=api].image,
                            or JSON pointers, such as /spec/replicas. A * stands for any entry or item.
                          items:
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - paths
                      type: object
                    type: array
                  prune:
                    description: Deletes managed objects that are no longer in git.
                    type: boolean
                  selfHeal:
                    description: Restores what was deployed when someone edits or deletes it.
                    type: boolean
                type: object
            required:
            - source
            type: object
          status:
            description: What is deployed, how it is doing, and why.
            nullable: true
            properties:
              conditions:
                description: Ready, and while they apply DependenciesReady, Reconciling, Stalled and Watching.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: The same for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A CamelCase word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              deployedRevision:
                description: The commit whose objects were last applied in full.
                nullable: true
                type: string
              desiredRevision:
                description: The commit that the source names now.
                nullable: true
                type: string
              diagnosis:
                description: The root causes of what is wrong, most important first, at most 10. Empty when all is well.
                items:
                  description: One root cause, and how it reaches a managed object.
                  properties:
                    chain:
                      description: From the unhealthy managed object down to the root, both included.
                      items:
                        description: Names any Kubernetes object.
                        properties:
                          apiVersion:
                            description: The object's API group and version.
                            type: string
                          kind:
                            description: The object's kind.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          namespace:
                            description: The object's namespace; absent for a cluster-scoped object.
                            type: string
                        required:
                        - apiVersion
                        - kind
                        - name
                        type: object
                      type: array
                    field:
                      description: The manifest field that leads to the root.
                      type: string
                    hint:
                      description: What to do.
                      type: string
                    message:
                      description: The evidence.
                      type: string
                    reason:
                      description: A CamelCase word for programs, such as MissingSecret.
                      type: string
                    resource:
                      description: The object at the root.
                      properties:
                        apiVersion:
                          description: The object's API group and version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: The object's namespace; absent for a cluster-scoped object.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    summary:
                      description: The chain in one line.
                      type: string
                  required:
                  - chain
                  - message
                  - reason
                  - resource
                  type: object
                type: array
              health:
                default:
                  state: Unknown
                description: Whether what the cluster holds works.
                properties:
                  state:
                    default: Unknown
                    description: The state in one word.
                    enum:
                    - Unknown
                    - Progressing
                    - Healthy
                    - Degraded
                    - Suspended
                    type: string
                type: object
              lastHandledRequest:
                description: The last value of the annotation sync.kuvryn.io/requested-at that a full comparison has answered.
                nullable: true
                type: string
              latestRevisionName:
                description: The name of the newest Revision.
                nullable: true
                type: string
              managedKinds:
                description: Where to look for this Application's objects. A kind is written here before its first apply.
                items:
                  properties:
                    apiVersion:
                      description: The kind's API group and version.
                      type: string
                    kind:
                      description: The kind.
                      type: string
                    namespaces:
                      description: The namespaces that hold objects of the kind; absent for a cluster-scoped kind.
                      items:
                        type: string
                      type: array
                  required:
                  - apiVersion
                  - kind
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              resources:
                default:
                  degraded: 0
                  healthy: 0
                  progressing: 0
                  total: 0
                  unknown: 0
                description: The managed objects, counted by health.
                properties:
                  degraded:
                    description: Those that need help.
                    format: int32
                    type: integer
                  healthy:
                    description: Those that work.
                    format: int32
                    type: integer
                  progressing:
                    description: Those on their way.
                    format: int32
                    type: integer
                  total:
                    description: All managed objects.
                    format: int32
                    type: integer
                  unknown:
                    description: Those that could not be read.
                    format: int32
                    type: integer
                required:
                - degraded
                - healthy
                - progressing
                - total
                - unknown
                type: object
              serviceAccountName:
                description: The service account in use.
                nullable: true
                type: string
              state:
                default: Unknown
                description: The same as health.state.
                enum:
                - Unknown
                - Progressing
                - Healthy
                - Degraded
                - Suspended
                type: string
              sync:
                default:
                  state: Unknown
                description: Whether the cluster holds what git says.
                properties:
                  state:
                    default: Unknown
                    description: The state in one word.
                    enum:
                    - Unknown
                    - Synced
                    - OutOfSync
                    - Drifted
                    - Planning
                    - AwaitingApproval
                    - Applying
                    - Pruning
                    type: string
                type: object
              topCause:
                description: The first cause, or else the failure that stops the sync, in a few words.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Application
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters, because it is used as a label
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: revisions.sync.kuvryn.io
spec:
  group: sync.kuvryn.io
  names:
    categories:
    - ksync
    kind: Revision
    plural: revisions
    shortNames:
    - rev
    - revs
    singular: revision
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.applicationRef.name
      name: Application
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.source.revision
      name: Commit
      type: string
    - jsonPath: .status.approval.approvedBy
      name: Approver
      type: string
    - jsonPath: .status.failure.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One desired state of an Application, with its plan, approval and outcome. The controller creates it.
        properties:
          spec:
            description: The desired state, and what people have asked about it. Only approval, rollback and retry can be edited.
            properties:
              applicationRef:
                description: The Application, in the same namespace.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              approval:
                description: Approves status.plan, or the repair in status.drift. Written by `ksync sync`.
                nullable: true
                properties:
                  approvedBy:
                    description: The approver's own user name; the API server refuses any other.
                    type: string
                  planDigest:
                    description: The digest of the plan that was read. No other plan is applied.
                    maxLength: 128
                    minLength: 1
                    type: string
                required:
                - approvedBy
                - planDigest
                type: object
              desiredStateHash:
                description: A keyed hash of the rendered objects.
                type: string
              destination:
                description: The Application's destination at the time.
                properties:
                  namespace:
                    description: "The namespace of objects that name none. Default: the Application's own."
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
              restores:
                description: Set when this Revision is a rollback.
                nullable: true
                properties:
                  heldStateHash:
                    description: The desired state that is rolled back. The rollback holds for as long as git renders this hash.
                    type: string
                  requestedBy:
                    description: Who asked. Absent when the failure policy did.
                    nullable: true
                    type: string
                  revision:
                    description: The Revision whose state comes back.
                    type: string
                required:
                - heldStateHash
                - revision
                type: object
              retry:
                description: Asks for one more attempt. Written by `ksync retry`.
                nullable: true
                properties:
                  afterAttempt:
                    description: The value of status.attempts. The request lapses once that moves on.
                    format: int32
                    type: integer
                  requestedBy:
                    description: The requester's own user name; the API server refuses any other.
                    type: string
                required:
                - afterAttempt
                - requestedBy
                type: object
              rollback:
                description: Asks to go back to this Revision. Written by `ksync rollback`.
                nullable: true
                properties:
                  from:
                    description: The Application's newest Revision. The request lapses once there is a newer one.
                    type: string
                  requestedBy:
                    description: The requester's own user name; the API server refuses any other.
                    type: string
                required:
                - from
                - requestedBy
                type: object
              sequence:
                description: The place in the Application's history, counted from 1.
                format: int64
                type: integer
              source:
                description: The Application's source at the time, pinned to a commit.
                properties:
                  path:
                    description: "The folder to render, relative to the repository's root. Default: the root."
                    maxLength: 1024
                    type: string
                  render:
                    description: How to turn the folder into objects.
                    properties:
                      helm:
                        description: Settings for a Helm chart.
                        nullable: true
                        properties:
                          chart:
                            description: A chart from a chart repository, in place of one in git.
                            nullable: true
                            properties:
                              digest:
                                description: The SHA-256 of the chart's archive, as sha256:HEX. Any other archive is refused. A Revision always has it.
                                nullable: true
                                pattern: ^sha256:[0-9a-f]{64}$
                                type: string
                              name:
                                description: The chart's name.
                                type: string
                              repository:
                                description: An https:// or oci:// address.
                                type: string
                              secretRef:
                                description: "Credentials, in a Secret labelled sync.kuvryn.io/registry-credentials: \"true\"."
                                nullable: true
                                properties:
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    type: string
                                required:
                                - name
                                type: object
                              version:
                                description: An exact version. Ranges are refused.
                                type: string
                            required:
                            - name
                            - repository
                            - version
                            type: object
                          releaseName:
                            description: "The chart's .Release.Name. Default: the Application's name."
                            maxLength: 53
                            nullable: true
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          values:
                            description: Inline values. They win over all others.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          valuesFiles:
                            description: Values files, relative to the repository's root. Later ones win.
                            items:
                              type: string
                            type: array
                          valuesFrom:
                            description: Values kept in the Application's namespace and read as its service account. They win over valuesFiles.
                            items:
                              properties:
                                key:
                                  description: "The entry that holds the values, as YAML. Default: values.yaml."
                                  nullable: true
                                  type: string
                                kind:
                                  description: The kind of object that holds the values.
                                  enum:
                                  - ConfigMap
                                  - Secret
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                            type: array
                        type: object
                      type:
                        description: "The renderer. Default: helm for a folder with Chart.yaml, kustomize for one with a kustomization, else yaml."
                        enum:
                        - yaml
                        - kustomize
                        - helm
                        - null
                        nullable: true
                        type: string
                    type: object
                  repositoryRef:
                    description: The Repository, in the same namespace. Optional when render.helm.chart is set.
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  revision:
                    description: "A branch, tag or commit. Default: the Repository's. On a Revision it is always a commit."
                    maxLength: 256
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set repositoryRef, or render.helm.chart for a chart from a chart repository
                  rule: has(self.repositoryRef) || (has(self.render) && has(self.render.helm) && has(self.render.helm.chart))
              subject:
                description: The first line of the commit's message.
                type: string
            required:
            - applicationRef
            - desiredStateHash
            - sequence
            - source
            type: object
          status:
            description: The plan and how its rollout went.
            nullable: true
            properties:
              approval:
                description: The approval under which the rollout began. Absent when it needed none.
                nullable: true
                properties:
                  approvedAt:
                    description: When the controller acted on it.
                    format: date-time
                    type: string
                  approvedBy:
                    description: The authenticated user who approved, or who asked for the rollback.
                    type: string
                  planDigest:
                    description: The plan that it covers.
                    type: string
                required:
                - approvedAt
                - approvedBy
                - planDigest
                type: object
              attempts:
                description: How many attempts have begun.
                format: int32
                type: integer
              completedAt:
                description: When the last attempt ended.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: Ready, which is True once the rollout has ended Healthy.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: The same for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A CamelCase word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              drift:
                description: What it would take to bring the cluster back to this Revision. Absent when nothing differs.
                nullable: true
                properties:
                  digest:
                    description: Stands for everything that the plan would do, truncated parts too. An approval names it.
                    type: string
                  resources:
                    default: []
                    description: The objects, in the order in which they are handled.
                    items:
                      properties:
                        action:
                          description: What happens to it.
                          enum:
                          - Create
                          - Update
                          - Delete
                          - Unchanged
                          type: string
                        blocked:
                          description: Why the object cannot be applied. One such object blocks the whole plan.
                          nullable: true
                          properties:
                            message:
                              description: What happened and what to do.
                              type: string
                            reason:
                              description: A CamelCase word for programs.
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                        changes:
                          description: The fields that change.
                          items:
                            properties:
                              after:
                                description: The new value. Absent when the field is removed.
                                nullable: true
                                type: string
                              before:
                                description: "The live value: a string as it is, anything else as JSON. Absent when the field is added."
                                nullable: true
                                type: string
                              path:
                                description: The field, such as spec.template.spec.containers[name=api].image.
                                type: string
                              redacted:
                                description: Whether the values are secret, and were replaced by a placeholder.
                                type: boolean
                            required:
                            - path
                            type: object
                          type: array
                        conflicts:
                          description: The fields that another manager has set to another value.
                          items:
                            properties:
                              manager:
                                description: The field manager that owns it.
                                type: string
                              path:
                                description: The field.
                                type: string
                              policy:
                                description: What is done about it.
                                enum:
                                - fail
                                - adopt
                                - yield
                                type: string
                            required:
                            - manager
                            - path
                            - policy
                            type: object
                          type: array
                        destructive:
                          description: Whether the object is deleted. On an Update, it is deleted and created again.
                          type: boolean
                        resource:
                          description: The object.
                          properties:
                            apiVersion:
                              description: The object's API group and version.
                              type: string
                            kind:
                              description: The object's kind.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace; absent for a cluster-scoped object.
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        stage:
                          description: The hook or wave that the object belongs to, when it has one.
                          type: string
                        warnings:
                          description: What else to know about the object.
                          items:
                            type: string
                          type: array
                      required:
                      - action
                      - resource
                      type: object
                    type: array
                  summary:
                    description: The objects, counted by action.
                    properties:
                      create:
                        description: Objects to create.
                        format: int32
                        type: integer
                      delete:
                        description: Objects to delete.
                        format: int32
                        type: integer
                      truncated:
                        default: false
                        description: Whether objects or changes were left out to keep the plan small enough to store. The counts are complete.
                        type: boolean
                      unchanged:
                        description: Objects that stay as they are.
                        format: int32
                        type: integer
                      update:
                        description: Objects to update or replace.
                        format: int32
                        type: integer
                    required:
                    - create
                    - delete
                    - unchanged
                    - update
                    type: object
                  warnings:
                    description: What to know about the plan as a whole.
                    items:
                      type: string
                    type: array
                required:
                - digest
                - summary
                type: object
              failure:
                description: Why the last attempt failed, or what blocks the plan.
                nullable: true
                properties:
                  message:
                    description: What happened and what to do.
                    type: string
                  reason:
                    description: A CamelCase word for programs.
                    type: string
                required:
                - message
                - reason
                type: object
              health:
                description: The Application's health when the last attempt ended.
                nullable: true
                properties:
                  state:
                    default: Unknown
                    description: The state in one word.
                    enum:
                    - Unknown
                    - Progressing
                    - Healthy
                    - Degraded
                    - Suspended
                    type: string
                type: object
              phase:
                default: Pending
                description: Where the rollout stands.
                enum:
                - Pending
                - Planning
                - AwaitingApproval
                - Applying
                - Observing
                - Healthy
                - Failed
                - RollingBack
                - RolledBack
                - Cancelled
                type: string
              plan:
                description: What the rollout does. It no longer changes once the rollout has begun.
                nullable: true
                properties:
                  digest:
                    description: Stands for everything that the plan would do, truncated parts too. An approval names it.
                    type: string
                  resources:
                    default: []
                    description: The objects, in the order in which they are handled.
                    items:
                      properties:
                        action:
                          description: What happens to it.
                          enum:
                          - Create
                          - Update
                          - Delete
                          - Unchanged
                          type: string
                        blocked:
                          description: Why the object cannot be applied. One such object blocks the whole plan.
                          nullable: true
                          properties:
                            message:
                              description: What happened and what to do.
                              type: string
                            reason:
                              description: A CamelCase word for programs.
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                        changes:
                          description: The fields that change.
                          items:
                            properties:
                              after:
                                description: The new value. Absent when the field is removed.
                                nullable: true
                                type: string
                              before:
                                description: "The live value: a string as it is, anything else as JSON. Absent when the field is added."
                                nullable: true
                                type: string
                              path:
                                description: The field, such as spec.template.spec.containers[name=api].image.
                                type: string
                              redacted:
                                description: Whether the values are secret, and were replaced by a placeholder.
                                type: boolean
                            required:
                            - path
                            type: object
                          type: array
                        conflicts:
                          description: The fields that another manager has set to another value.
                          items:
                            properties:
                              manager:
                                description: The field manager that owns it.
                                type: string
                              path:
                                description: The field.
                                type: string
                              policy:
                                description: What is done about it.
                                enum:
                                - fail
                                - adopt
                                - yield
                                type: string
                            required:
                            - manager
                            - path
                            - policy
                            type: object
                          type: array
                        destructive:
                          description: Whether the object is deleted. On an Update, it is deleted and created again.
                          type: boolean
                        resource:
                          description: The object.
                          properties:
                            apiVersion:
                              description: The object's API group and version.
                              type: string
                            kind:
                              description: The object's kind.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace; absent for a cluster-scoped object.
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        stage:
                          description: The hook or wave that the object belongs to, when it has one.
                          type: string
                        warnings:
                          description: What else to know about the object.
                          items:
                            type: string
                          type: array
                      required:
                      - action
                      - resource
                      type: object
                    type: array
                  summary:
                    description: The objects, counted by action.
                    properties:
                      create:
                        description: Objects to create.
                        format: int32
                        type: integer
                      delete:
                        description: Objects to delete.
                        format: int32
                        type: integer
                      truncated:
                        default: false
                        description: Whether objects or changes were left out to keep the plan small enough to store. The counts are complete.
                        type: boolean
                      unchanged:
                        description: Objects that stay as they are.
                        format: int32
                        type: integer
                      update:
                        description: Objects to update or replace.
                        format: int32
                        type: integer
                    required:
                    - create
                    - delete
                    - unchanged
                    - update
                    type: object
                  warnings:
                    description: What to know about the plan as a whole.
                    items:
                      type: string
                    type: array
                required:
                - digest
                - summary
                type: object
              previousRevision:
                description: The Revision that was deployed before this one.
                nullable: true
                type: string
              progress:
                description: How far the rollout has come. Absent until it begins.
                nullable: true
                properties:
                  applied:
                    description: The number of stages that have been applied.
                    format: int32
                    type: integer
                  hooks:
                    description: The hooks that this rollout has started.
                    items:
                      properties:
                        attempt:
                          description: The attempt that started it.
                          format: int32
                          type: integer
                        resource:
                          description: The hook.
                          properties:
                            apiVersion:
                              description: The object's API group and version.
                              type: string
                            kind:
                              description: The object's kind.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace; absent for a cluster-scoped object.
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        stage:
                          description: Its stage, counted from 0.
                          format: int32
                          type: integer
                        state:
                          description: How it went.
                          enum:
                          - Running
                          - Succeeded
                          - Failed
                          type: string
                      required:
                      - attempt
                      - resource
                      - stage
                      - state
                      type: object
                    type: array
                  operation:
                    description: Which of a chart's hooks run. Under Unchanged, when the state is the one already deployed, no hook does.
                    enum:
                    - Install
                    - Upgrade
                    - Rollback
                    - Unchanged
                    type: string
                  since:
                    description: When the present wait began.
                    format: date-time
                    type: string
                  stages:
                    description: The number of stages. A stage is a wave or a group of hooks.
                    format: int32
                    type: integer
                  synced:
                    description: Whether every wave has been applied and pruning is done. Post-sync hooks may remain.
                    type: boolean
                required:
                - applied
                - operation
                - since
                - stages
                type: object
              repairs:
                description: How many approved repairs of drift were made. It is part of drift's digest, so an approval serves once.
                format: int32
                type: integer
              serviceAccountName:
                description: The service account of the last attempt.
                nullable: true
                type: string
              startedAt:
                description: When the last attempt began.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Revision
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: healthchecks.sync.kuvryn.io
spec:
  group: sync.kuvryn.io
  names:
    categories:
    - ksync
    kind: HealthCheck
    plural: healthchecks
    singular: healthcheck
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Overrides how the health of one kind is judged, for every Application in the cluster.
        properties:
          spec:
            description: The kind, and the rules that judge it.
            properties:
              group:
                description: "The kind's API group. Default: the core group."
                type: string
              kind:
                description: The kind.
                minLength: 1
                type: string
              rules:
                description: The first rule that is true decides.
                items:
                  properties:
                    expression:
                      description: A CEL expression over `object` that gives true or false.
                      maxLength: 2048
                      minLength: 1
                      type: string
                    message:
                      description: What to say about it.
                      maxLength: 1024
                      type: string
                    state:
                      description: The object's health when the expression is true.
                      enum:
                      - Healthy
                      - Progressing
                      - Degraded
                      type: string
                  required:
                  - expression
                  - state
                  type: object
                maxItems: 32
                minItems: 1
                type: array
            required:
            - kind
            - rules
            type: object
        required:
        - spec
        title: HealthCheck
        type: object
    served: true
    storage: true
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: revisions.sync.kuvryn.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - sync.kuvryn.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - revisions
      - revisions/status
  validations:
  - expression: "!('approval' in variables.written) || object.spec.approval.approvedBy == request.userInfo.username"
    messageExpression: "'spec.approval.approvedBy must be your own user name, ' + request.userInfo.username"
    reason: Forbidden
  - expression: "!('rollback' in variables.written) || object.spec.rollback.requestedBy == request.userInfo.username"
    messageExpression: "'spec.rollback.requestedBy must be your own user name, ' + request.userInfo.username"
    reason: Forbidden
  - expression: "!('retry' in variables.written) || object.spec.retry.requestedBy == request.userInfo.username"
    messageExpression: "'spec.retry.requestedBy must be your own user name, ' + request.userInfo.username"
    reason: Forbidden
  - expression: oldObject == null || size(variables.frozen) == 0
    messageExpression: "'spec.' + variables.frozen[0] + ' cannot be changed; only approval, rollback and retry can'"
    reason: Forbidden
  - expression: oldObject != null || authorizer.group('sync.kuvryn.io').resource('revisions').subresource('status') .namespace(request.namespace).check('patch').allowed()
    message: only the controller, which may patch revisions/status, creates Revisions; commit to git instead
    reason: Forbidden
  - expression: "!variables.recordsApproval || (has(object.spec.approval) && object.status.approval.approvedBy == object.spec.approval.approvedBy && object.status.approval.planDigest == object.spec.approval.planDigest) || (has(object.spec.restores) && has(object.spec.restores.requestedBy) && object.status.approval.approvedBy == object.spec.restores.requestedBy)"
    message: status.approval must repeat spec.approval, or name the user in spec.restores.requestedBy
    reason: Forbidden
  variables:
  - expression: dyn(object.spec)
    name: spec
  - expression: "oldObject == null ? dyn({}) : dyn(oldObject.spec)"
    name: oldSpec
  - expression: variables.spec.filter(field, !(field in variables.oldSpec) || variables.spec[field] != variables.oldSpec[field])
    name: written
  - expression: variables.oldSpec.filter(field, !(field in variables.spec))
    name: removed
  - expression: (variables.written + variables.removed).filter(field, !(field in ['approval', 'rollback', 'retry']))
    name: frozen
  - expression: has(object.status) && has(object.status.approval) && !(oldObject != null && has(oldObject.status) && has(oldObject.status.approval) && oldObject.status.approval == object.status.approval)
    name: recordsApproval
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: revisions.sync.kuvryn.io
spec:
  policyName: revisions.sync.kuvryn.io
  validationActions:
  - Deny
