channel:
  # Where the channels and Knative Subscriptions are kept. It must exist. Empty for the release's namespace.
  namespace: ""
  # The API group and version of the channels.
  # @schema {pattern: "^[a-z0-9.-]+/[a-z0-9]+$"}
  apiVersion: messaging.knative.dev/v1
  # Knative's generic Channel, or any Channelable kind.
  # @schema {pattern: "^[A-Z][A-Za-z0-9]*$"}
  kind: Channel
  # The plural of that kind, for the Role. Empty for the kind in lower case with an "s".
  resource: ""
  # The spec of each new channel. Existing channels keep theirs.
  spec: {}

# Deliver to every Subscription, with or without an EventActivation.
activateAll: false

# How long an unused channel is kept, and how long a restored object waits for the rest of its backup.
recoveryGrace: 5m

delivery:
  # How often a failed delivery is tried again. With null it is 10 times, but Quintet's channel retries an outage until
  # retention ends, unless there is a dead-letter sink.
  # @schema {type: [integer, "null"], minimum: 0, maximum: 65535}
  retry: null
  # How the wait between retries grows.
  # @schema {enum: [exponential, linear]}
  backoffPolicy: exponential
  # The wait before the first retry, such as 1s or PT1S.
  backoffDelay: 1s
  # The deadline of one attempt. Empty for the channel's own.
  timeout: ""
  # The URL that gets an event after its last attempt. Empty for the channel's own sink, if it has one.
  # @schema {pattern: "^(https?://.+)?$"}
  deadLetterSink: ""
  # What a nearly full channel does about an endpoint that only fails. Block keeps its events, and producers get 429.
  # Shed gives up its oldest events, so that the other subscribers go on.
  # @schema {enum: [Shed, Block]}
  whenFull: Block
  # A host that gets the events of every v1alpha2 sink in place of its Service. Only for a channel that runs outside
  # the cluster, as in the demo.
  sinkHost: ""

publisher:
  # Take events from producers on every replica.
  enabled: true
  # Answer /publish as Kyma does: 204 without a body, whether or not anybody subscribes.
  noContent: false
  # The start of the event types that name their own application. Empty for Kyma's, sap.kyma.custom. Another needs
  # activateAll.
  eventTypePrefix: ""
  service:
    # Empty for the release's name. Kyma's is eventing-publisher-proxy, and was event-publish-service in 1.x.
    name: ""
    # The Service's port.
    # @schema {minimum: 1, maximum: 65535}
    port: 8080
    # Annotations for the Service.
    annotations: {}
  tls:
    # A Secret in the release's namespace with `tls.crt` and `tls.key`.
    secret: ""
    # A cert-manager issuer to ask for that Secret, such as `{kind: ClusterIssuer, name: internal}`.
    issuerRef: {}
    # The Service's port for TLS.
    # @schema {minimum: 1, maximum: 65535}
    port: 8443

security:
  # Whether producers need a ServiceAccount token and a right. `audit` lets all in, and logs whom it would refuse.
  # @schema {type: [string, boolean], enum: ["off", false, audit, required]}
  authentication: required
  # The audience that their tokens must have.
  # @schema {minLength: 1}
  audience: eventing.kyma-project.io/publisher
  # For each source, the ServiceAccounts that may publish as it, such as `{shop: [team-a/checkout]}`.
  # @schema {additionalProperties: {type: array, minItems: 1, items: {type: string, pattern: "^[a-z0-9-]+/[a-z0-9.-]+$"}}}
  publishers: {}
  # Which ports take events. `permissive` and `strict` need `publisher.tls`.
  # @schema {enum: [disabled, permissive, strict]}
  transportEncryption: disabled
  # Send tokens to channels that have an audience. It grants the right to request tokens for the pod's own account.
  sendTokens: true

# Enough for 5,000 Subscriptions.
# @schema {properties: {requests: {}, limits: {}, claims: {}}}
resources:
  requests:
    cpu: 10m
    memory: 40Mi

# The values below are the same in every chart. `cargo xtask generate` writes them.

# How many pods to run. One leads and reconciles; the others stand by with warm caches.
# @schema {minimum: 0}
replicaCount: 1

image:
  # Where the image is. A released chart names its registry; a chart from a checkout needs yours.
  repository: localhost/quintet/eventing-subscription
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
