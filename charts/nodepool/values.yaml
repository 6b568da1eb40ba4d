# Write each pool's labels, annotations and taints to its members. With false, the controller has no right to
# change a Node, and keeps only the pools' status and type label.
syncConfigurations: true

# Keys of Kubernetes, the cloud or an autoscaler that pools may set and overwrite like any other.
# @schema {items: {type: string}}
allowReservedKeys: []

# How a change of labels and taints reaches a pool's Nodes, unless the pool's annotations
# `quintet.internal/rollout-*` say otherwise.
rollout:
  # How many Nodes have their turn at a time: a count, or a percentage. Pools that set none also share this budget.
  # Empty means 10%.
  # @schema {type: [integer, string], minimum: 1, pattern: "^([1-9][0-9]*|([1-9][0-9]?|100)%)?$"}
  batch: ""
  # How long a Node still counts against the batch after its turn, such as `5m`. Empty means 30s.
  # @schema {pattern: "^([0-9.]+(ms|s|m|h))*$"}
  interval: ""
  # Gives no Node a turn.
  paused: false
  # First evicts the pods that a Node's new state would remove, so that PodDisruptionBudgets are obeyed.
  drain: true
  # Grants the rights to list and evict pods, for pools that ask for a drain. `drain` grants them too.
  allowDrain: true
  # How long a drain may take before its Node is opened again. Empty means 15m.
  # @schema {pattern: "^([0-9.]+(ms|s|m|h))*$"}
  drainTimeout: ""
  # No Node gets a turn while more replacements of evicted pods than this are Pending.
  # @schema {minimum: 0}
  maxPending: 0
  # When a turn may begin, such as `Sat 02:00-06:00 Europe/Berlin`. Empty means always.
  window: ""

admission:
  # A ValidatingAdmissionPolicy that keeps a kubelet from changing its pool or forging the controllers' records.
  protectNodes: true
  # A MutatingAdmissionPolicy that gives a Node its pool's set-once taints as it registers. It is left out
  # where the cluster does not serve that kind.
  taintAtRegistration: false

# Enough for 5,000 Nodes.
# @schema {additionalProperties: true, properties: {}}
resources:
  requests:
    cpu: 10m
    memory: 32Mi

# The values below are the same in every chart. `cargo xtask generate` writes them.

# How many pods to run. One leads and reconciles; the others stand by with warm caches.
# @schema {minimum: 0}
replicaCount: 1

image:
  # Where the image is. A released chart names its registry; a chart from a checkout needs yours.
  repository: localhost/quintet/nodepool
  # Empty means the chart's appVersion. Quote one that looks like a number, or Helm rounds it.
  tag: ""
  # Pins the image, and wins over the tag.
  # @schema {pattern: "^(sha256:[0-9a-f]{64})?$"}
  digest: ""
  # @schema {enum: [Always, IfNotPresent, Never]}
  pullPolicy: IfNotPresent
# Secrets for a private registry, each as `name: <secret>`.
imagePullSecrets: []

# Replaces the chart's name in the names of objects.
nameOverride: ""
# Replaces the whole name of objects.
fullnameOverride: ""

crds:
  # Installs and upgrades the chart's CRDs, if it has any. Turn it off where something else owns them.
  enabled: true
  # Keeps the CRDs, and so every object of their kinds, on uninstall.
  keep: true

serviceAccount:
  # Off means that the account named below is there already.
  create: true
  # Empty means the release's full name.
  name: ""
  # Added to the account that the chart creates.
  annotations: {}

leaderElection:
  # Needed for more than one replica, and for a rolling upgrade with a single writer.
  enabled: true
  # How long a standby waits for a silent leader.
  leaseDuration: 15s
  # How long the leader goes on without renewing the Lease.
  renewDeadline: 10s
  # The pause between two writes of the Lease.
  retryPeriod: 2s

reconcile:
  # How many objects of one kind are reconciled at once.
  # @schema {minimum: 1}
  concurrent: 8
  # The deadline of one reconcile.
  timeout: 1m
  # The wait before an object's first retry. It doubles with each failure.
  minRetryDelay: 750ms
  # The longest wait between an object's retries.
  maxRetryDelay: 15m

log:
  # error, warn, info, debug or trace; or a filter such as `info,kube=debug`.
  level: info
  # @schema {enum: [json, text]}
  format: json

tracing:
  # An OTLP/HTTP collector, such as `http://otel-collector.monitoring:4318`. Empty turns traces off.
  # Other `OTEL_*` settings go in `extraEnv`.
  endpoint: ""

# The controller drains for 8 seconds less than this.
# @schema {minimum: 10}
terminationGracePeriodSeconds: 30
# The Deployment's update strategy. Empty starts the new pod before an old one stops, unless the pod has a volume claim.
strategy: {}

# The defaults meet the restricted Pod Security Standard.
# @schema {additionalProperties: true}
podSecurityContext:
  runAsNonRoot: true
  # @schema {additionalProperties: true}
  seccompProfile:
    type: RuntimeDefault
# @schema {additionalProperties: true}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  # @schema {additionalProperties: true}
  capabilities:
    drop: [ALL]

# These go to the pod as they are.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""

# Flags that have no value of their own.
# @schema {items: {type: string}}
extraArgs: []
# Environment variables, as in a container's `env`.
extraEnv: []
# Further manifests to install with the release. They are rendered as templates.
extraObjects: []

podDisruptionBudget:
  enabled: false
  # Set at most one of the two. With neither, `maxUnavailable` is 1.
  # @schema {type: [integer, string, "null"]}
  minAvailable: null
  # @schema {type: [integer, string, "null"]}
  maxUnavailable: null
  # @schema {enum: [AlwaysAllow, IfHealthyBudget]}
  unhealthyPodEvictionPolicy: AlwaysAllow

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  scrapeTimeout: 10s
  # The labels by which your Prometheus picks ServiceMonitors.
  labels: {}

# Alerts on the metrics that the ServiceMonitor gathers. Needs the Prometheus Operator.
prometheusRule:
  enabled: false
  # The labels by which your Prometheus picks rules.
  labels: {}

networkPolicy:
  enabled: false
  # Replaces the default, which admits anyone to the pod's own ports.
  ingress: []
  # Replaces the default, which allows DNS, ports 443 and 6443 and the tracing endpoint's port.
  # A controller that delivers events may go anywhere by default.
  egress: []
