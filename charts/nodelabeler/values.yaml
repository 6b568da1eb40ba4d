# Labels for every Node. `labels`, `distributions` and `rules` go to a ConfigMap, so a change needs no restart.
# Quote values that look like numbers or booleans. Null drops a label.
labels: {}
# Your own matches for the distribution label, each with `contains` and `value`. They win over the built-in ones.
distributions: []
# Labels for some Nodes, each with `labels` and an optional `selector`, `match` and `where`.
rules: []
# The whole configuration file as text, in place of the three values above. Helm does not interpret it,
# so `1.30` stays `1.30`. Try `--set-file config=FILE`. Write "{}" to have all labels removed.
# @schema {type: [string, "null"]}
config: null
# A ConfigMap of your own with the key `config.yaml`, in place of the four values above.
existingConfigMap: ""

# Label only the Nodes that match, such as `env=prod,!legacy`. Others lose the labels that this release set.
# Quote one that begins with `!`: Helm reads it as empty otherwise, which means every Node.
targetNodeSelector: ""
# Keys to remove whoever set them, such as those that Kubermatic's labeler left behind.
# @schema {items: {type: string}}
removeLabels: []
# The name under which this release records its labels on each Node. Empty means `<namespace>.<release>`.
installation: ""
# Keys of Kubernetes, the cloud or an autoscaler that may be set and overwritten like any other.
# @schema {items: {type: string}}
allowReservedKeys: []

# How long a label stays after it is no longer wanted, or wanted with another value.
removalGrace: 5m
rollout:
  # How many Nodes may then lose a label in one interval: a count, or a percentage of those that must lose one.
  # @schema {type: [string, integer]}
  batch: 10%
  # The wait between two batches.
  interval: 30s

admission:
  # A ValidatingAdmissionPolicy that keeps a kubelet from forging the records that this controller reads.
  protectNodes: true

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
  repository: localhost/quintet/nodelabeler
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
