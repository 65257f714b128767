# Operators for databases, queues and storage. The format is in docs/reference/operators.md.

CloudNativePG:
  - groups: [postgresql.cnpg.io]
    kinds: [Cluster]
    nature: Reports
    messages: [status.phaseReason]
    rules:
      - Healthy: status.conditions[type=cnpg.io/hibernation] = True
      - Degraded: status.phase = *unrecoverable*|Unable to*|Cluster cannot*|*invalid*
      - Healthy: status.phase = Cluster in healthy state
      # The cluster serves while an upgrade waits for a person or for its turn.
      - Healthy: status.phase = Waiting for user action|Cluster upgrade delayed
      - Progressing: status.phase = *
  - groups: [postgresql.cnpg.io]
    kinds: [Backup]
    nature: RunsToAnEnd
    messages: [status.error]
    rules:
      - Finished: status.phase = completed
      - Failed: status.phase = failed
      - Degraded: status.phase = walArchivingFailing|invalid*
  - groups: [postgresql.cnpg.io]
    kinds: [ScheduledBackup, ImageCatalog, ClusterImageCatalog]
    nature: Passive

CSI snapshots:
  - groups: [snapshot.storage.k8s.io]
    kinds: [VolumeSnapshot, VolumeSnapshotContent]
    nature: Reports
    messages: [status.error.message]
    rules:
      - Healthy: status.readyToUse = true
      - Degraded: status.error = *
      - Progressing: status.readyToUse = false
  - groups: [snapshot.storage.k8s.io]
    kinds: [VolumeSnapshotClass]
    nature: Passive

Elastic Cloud on Kubernetes:
  - groups: [elasticsearch.k8s.elastic.co]
    kinds: [Elasticsearch]
    nature: Reports
    messages: ["status.conditions[type=ReconciliationComplete,status=False].message"]
    rules:
      - Degraded: status.phase = Invalid|Stalled
      - Progressing: status.phase = ApplyingChanges|MigratingData
      - Degraded: status.health = red
      # A cluster of one node has nowhere to put replicas, and so stays yellow.
      - Healthy: status.health = green|yellow
      - Progressing: status.health != green
  - groups: ["*.k8s.elastic.co"]
    kinds: [Kibana, ApmServer, EnterpriseSearch, Beat, Agent, Logstash, ElasticMapsServer]
    nature: Reports
    rules:
      - Healthy: status.health = green
      # These are red until their first Pod is ready.
      - Progressing: status.health = red|yellow

Longhorn:
  - groups: [longhorn.io]
    kinds: [Volume]
    rules:
      - Degraded: status.robustness = faulted
      # A degraded volume serves while it lacks a replica.
      - Healthy: status.state = attached|detached
      - Progressing: status.state = *
  - groups: [longhorn.io]
    kinds: [RecurringJob, Setting]
    nature: Passive

MariaDB Operator:
  - groups: [k8s.mariadb.com, mariadb.mmontes.io]
    kinds: [Backup, PhysicalBackup, Restore, SqlJob]
    nature: RunsToAnEnd
    rules:
      # One with a schedule has no end to wait for.
      - Healthy: spec.schedule = * and status.conditions[type=Complete,reason=*Failed] != *
      - Degraded: status.conditions[type=Complete,reason=*Failed] = * and spec.schedule = *
      - Failed: status.conditions[type=Complete,reason=JobFailed|SnapshotFailed] = *
      - Degraded: status.conditions[type=Complete,reason=*Failed] = *
      - Finished: status.conditions[type=Complete] = True
  - groups: [k8s.mariadb.com, mariadb.mmontes.io]
    kinds: [MariaDB, MaxScale]
    nature: Reports

MinIO Operator:
  - groups: [minio.min.io]
    kinds: [Tenant]
    nature: Reports
    messages: [status.healthMessage]
    rules:
      - Degraded: status.currentState = *not controlled*|*already exists*|*not set properly|*Not Allowed
      - Degraded: status.currentState = Different versions*
      - Progressing: status.currentState != Initialized
      - Progressing: status.healthStatus = red
      - Healthy: status.currentState = Initialized

MongoDB Community Operator:
  - groups: [mongodbcommunity.mongodb.com]
    kinds: [MongoDBCommunity]
    nature: Reports

Percona:
  - groups: [pxc.percona.com, psmdb.percona.com]
    kinds: [PerconaXtraDBCluster, PerconaServerMongoDB]
    nature: Reports
    messages: [status.message, "status.message[]"]
    rules:
      # Their conditions are a history, so only the state counts.
      - Degraded: status.state = error
      - Healthy: status.state = ready|paused
      - Progressing: status.state = *
  - groups: [pxc.percona.com, psmdb.percona.com]
    kinds: ["*Backup", "*Restore"]
    nature: RunsToAnEnd
    messages: [status.error]
    rules:
      - Finished: status.state = Succeeded|ready
      - Failed: status.state = Failed|error|rejected

RabbitMQ:
  - groups: [rabbitmq.com]
    kinds: [RabbitmqCluster]
    nature: Reports
    rules:
      - Degraded: status.conditions[type=ReconcileSuccess] = False
      - Healthy: spec.replicas = 0
      - Progressing: status.conditions[type=ClusterAvailable|AllReplicasReady|ReconcileSuccess] = False|Unknown
      - Healthy: status.conditions[type=AllReplicasReady] = True

Rook:
  - groups: [ceph.rook.io]
    kinds: [CephCluster, CephBlockPool, CephFilesystem, CephObjectStore]
    nature: Reports
    messages: [status.message]
    rules:
      - Degraded: status.phase = Failure
      - Degraded: status.ceph.health = HEALTH_ERR
      - Degraded: status.state = Error
      - Healthy: status.phase = Ready|Connected

Strimzi:
  - groups: [kafka.strimzi.io]
    kinds: [Kafka, KafkaConnect, KafkaBridge, KafkaMirrorMaker2]
    nature: Reports
    rules:
      - Inactive: status.conditions[type=ReconciliationPaused] = True
      - Progressing: status.conditions[type=NotReady,reason=Creating] = True
      # Any other reason is the name of an exception.
      - Degraded: status.conditions[type=NotReady] = True
  - groups: [kafka.strimzi.io]
    kinds: [KafkaConnector, KafkaTopic, KafkaUser]
    rules:
      - Inactive: status.conditions[type=ReconciliationPaused] = True
      - Progressing: status.conditions[type=NotReady,reason=Creating] = True
      - Degraded: status.conditions[type=NotReady] = True
      - Degraded: status.connectorStatus.connector.state = FAILED
      - Degraded: status.connectorStatus.tasks[].state = FAILED
  - groups: [kafka.strimzi.io]
    kinds: [KafkaNodePool]
    nature: Passive

Velero:
  - groups: [velero.io]
    kinds: [Backup, Restore]
    nature: RunsToAnEnd
    messages: [status.failureReason, "status.validationErrors[]"]
    rules:
      - Finished: status.phase = Completed
      - Failed: status.phase = Failed|FailedValidation|PartiallyFailed
  - groups: [velero.io]
    kinds: [Schedule, BackupStorageLocation]
    messages: [status.message, "status.validationErrors[]"]
    rules:
      - Degraded: status.phase = FailedValidation|Unavailable
  - groups: [velero.io]
    kinds: [VolumeSnapshotLocation]
    nature: Passive

Zalando Postgres Operator:
  - groups: [acid.zalan.do]
    kinds: [postgresql]
    nature: Reports
    rules:
      - Degraded: status.PostgresClusterStatus = *Failed|Invalid
      - Healthy: status.PostgresClusterStatus = Running
      - Progressing: status.PostgresClusterStatus = *
  - groups: [acid.zalan.do]
    nature: Passive
