# Where events are kept. `disk` keeps them on a volume, and `memory` loses them when the pod stops. Both allow one replica.
# @schema {enum: [memory, disk, nats, pubsub]}
broker: disk

# Bind Knative Subscriptions to Channels, resolve EventPolicies, and install both CRDs. Only for clusters without Knative Eventing.
bindSubscriptions: false

# The cluster's DNS domain.
clusterDomain: cluster.local

# Where a Channel's events may go besides public addresses and its own namespace: namespaces, CIDRs, or "*" for all.
# @schema {items: {type: string}}
allowedDestinations: []
# The namespaces whose Channels deliver for Kyma Subscriptions. Empty for the release's namespace and kyma-system.
# @schema {items: {type: string}}
busNamespaces: []
# The namespaces whose subscribers may have a `webhookSecret`. Each must exist. The controller may read any Secret there.
# @schema {items: {type: string}}
webhookSecretNamespaces: []
# The options of every subscriber that sets no others, such as `{maxConcurrency: 8}`.
defaultOptions: {}

ingress:
  # The start of every channel's address. Empty for the Service's name in the cluster.
  # @schema {pattern: "^(https?://.+)?$"}
  url: ""
  # The largest request body and the largest reply, up to 32Mi.
  # @schema {type: [string, integer]}
  maxEventSize: 1Mi
  service:
    # The Service's port.
    # @schema {minimum: 1, maximum: 65535}
    port: 80
    # Annotations for the Service.
    annotations: {}
  tls:
    # A Secret in the release's namespace with `tls.crt`, `tls.key` and optionally `ca.crt`.
    secret: ""
    # A cert-manager issuer to ask for that Secret, such as `{kind: ClusterIssuer, name: knative-eventing-ca-issuer}`.
    issuerRef: {}
    # The start of every channel's https address. Empty for the Service's name in the cluster.
    # @schema {pattern: "^(https://.+)?$"}
    url: ""
    # The Service's port for TLS.
    # @schema {minimum: 1, maximum: 65535}
    port: 443

# An empty switch follows Knative Eventing, if that is installed. Without Knative, tokens are required.
security:
  # Whether callers need a ServiceAccount token. `audit` lets all in, and logs whom it would refuse.
  # @schema {type: [string, boolean], enum: ["", "off", false, audit, required]}
  authentication: ""
  # Who may send where no EventPolicy applies.
  # @schema {enum: ["", allow-same-namespace, allow-all, deny-all]}
  defaultAuthorizationMode: ""
  # Where the keys that sign tokens are published, if not on the API server.
  oidcDiscoveryBaseUrl: ""
  # Which ports take events. `permissive` and `strict` need `ingress.tls`.
  # @schema {enum: ["", disabled, permissive, strict]}
  transportEncryption: ""
  # The namespaces whose Subscriptions send tokens, or `["*"]`. Each must exist. The controller gets the right to
  # request a token for any ServiceAccount there.
  # @schema {items: {type: string}}
  tokenNamespaces: []
  knative:
    # Where Knative Eventing is. Empty to ignore its switches.
    namespace: knative-eventing
    # Grants the right to read the ConfigMaps there, for Knative's trust bundles. The namespace must exist.
    readTrustBundles: false

memory:
  # How much one channel may hold.
  # @schema {type: [string, integer]}
  channelSize: 32Mi
  # How much all channels together may hold. A memory limit on the pod must leave room for it.
  # @schema {type: [string, integer]}
  totalSize: 256Mi

disk:
  # The size of the claim. It holds about two fifths as much in events. docs/channel-disk.md tells how to grow it.
  # @schema {type: [string, integer]}
  size: 10Gi
  # The claim's StorageClass. Empty for the cluster's default, and `-` for none.
  storageClass: ""
  # A claim of your own in the release's namespace, in place of the chart's.
  existingClaim: ""
  # How much one channel may hold.
  # @schema {type: [string, integer]}
  channelSize: 1Gi
  # How much all channels together may hold. Empty for as much as the volume surely has room for.
  # @schema {type: [string, integer]}
  totalSize: ""
  # With broker `nats` or `pubsub`: take over the Channels that are on disk, and deliver what waits there.
  drain: false
  # With `replicaCount: 0`: run a Job that copies all that can be read of a damaged file into a new one.
  salvage: false

nats:
  # The servers, separated by commas, such as `nats://nats.nats:4222`. `tls://` requires TLS.
  url: ""
  # The JetStream domain, where it is not that of the servers in `url`.
  domain: ""
  # The start of the subjects on which answers come. Empty for `_INBOX`.
  inboxPrefix: ""
  stream:
    # How many servers keep each channel. Use 3 on a NATS cluster.
    # @schema {minimum: 1, maximum: 5}
    replicas: 1
    # The longest that a stream keeps an undelivered event. Keep it above every retention, or events go uncounted.
    maxAge: 768h
    # How much one channel may hold.
    # @schema {type: [string, integer]}
    maxSize: 256Mi
  auth:
    # What the Secret holds: the key `nats.creds`, `nkey` or `token`, or the keys `username` and `password`.
    # @schema {enum: [none, credentials, nkey, token, password]}
    method: none
    # A Secret in the release's namespace.
    secret: ""
  tls:
    # A Secret whose `ca.crt` signed the servers' certificates. Empty for the system's authorities.
    caSecret: ""
    # A Secret with the `tls.crt` and `tls.key` of a client certificate.
    clientSecret: ""

pubsub:
  # The Google Cloud project of objects that name none.
  project: ""
  # The `host:port` of a Pub/Sub emulator. With it no credentials are read or sent.
  emulatorHost: ""
  # The namespaces whose Secrets the controller may read, for their service account keys. Each must exist.
  # @schema {items: {type: string}}
  secretNamespaces: []
  workloadIdentity:
    # This cluster as Google knows it: `projects/PROJECT/locations/LOCATION/clusters/NAME` on GKE,
    # else `projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME`.
    provider: ""
    # For each namespace, the Google service accounts that it may act as. Each namespace must exist.
    # @schema {additionalProperties: {type: array, minItems: 1, items: {type: string}}}
    accounts: {}
  controllerIdentity:
    # A Secret in the release's namespace whose `key.json` is the controller's own key.
    # Empty for Application Default Credentials, such as those of GKE's workload identity.
    secret: ""
    # For each namespace, the projects in which its objects may use that identity if they have none.
    # @schema {additionalProperties: {type: array, items: {type: string}}}
    projects: {}
  # How often a key that is in use is read again.
  keyRefreshInterval: 1m
  # How long a deleted object waits for credentials that work, before it leaves its resources behind.
  cleanupTimeout: 2m
  # For regional or private endpoints.
  endpoints:
    # Pub/Sub.
    pubsub: https://pubsub.googleapis.com
    # IAM.
    iam: https://iam.googleapis.com
    # The Security Token Service.
    sts: https://sts.googleapis.com
    # The Service Account Credentials API.
    iamCredentials: https://iamcredentials.googleapis.com

# How often to check that each topic and subscription is still on the broker.
brokerCheckInterval: 5m
# How often to ask the broker for the figures behind the backlog and storage metrics.
backlogInterval: 30s
# How long the backlog of a removed subscriber or Channel is kept for a successor of the same name.
backlogGrace: 1h
# How long a subscriber with `whenFull: Shed` must have failed before its events are shed from a full channel.
shedAfter: 1m

# How many threads carry events. With 0 there is one for each whole core of `resources.limits.cpu`, or one without a limit.
# @schema {minimum: 0, maximum: 255}
dataPlaneThreads: 0

# Deliver to loopback addresses too. It lets tenants reach the pod's own ports.
allowLoopbackDestinations: false

# Enough for 800 Channels, about 1,000 deliveries a second, and all that the dispatcher can hold in an outage.
# @schema {additionalProperties: true, properties: {}}
resources:
  requests:
    cpu: 50m
    memory: 256Mi

# The values below are the same in every chart. `cargo xtask generate` writes them.

# How many pods to run. One leads and reconciles; the others stand by with warm caches.
# @schema {minimum: 0}
replicaCount: 1

image:
  # Where the image is. A released chart names its registry; a chart from a checkout needs yours.
  repository: localhost/quintet/channel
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
