{{- $name := include "channel.clusterName" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "channel.labels" . | nindent 4 }}
rules:
  - apiGroups: [messaging.cloud.google.com]
    resources: [channels]
    # `get` is for decisions that a cache which is behind must not make.
    verbs: [get, list, watch, patch]
  - apiGroups: [messaging.cloud.google.com]
    resources: [channels/status]
    verbs: [patch]
  # Some clusters require this of whoever sets `blockOwnerDeletion` on a child.
  - apiGroups: [messaging.cloud.google.com]
    resources: [channels/finalizers]
    verbs: [update]
  - apiGroups: [pubsub.cloud.google.com]
    resources: [topics, pullsubscriptions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [pubsub.cloud.google.com]
    resources: [topics/status, pullsubscriptions/status]
    verbs: [patch]
  # A destination may be a Service. Only names are read.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # A Subscription can carry options, and an entry whose Subscription is gone is warned of.
  - apiGroups: [messaging.knative.dev]
    resources: [subscriptions]
    verbs: [get, list, watch]
  - apiGroups: [eventing.knative.dev]
    resources: [eventpolicies]
    verbs: [list, watch]
  # For tokens of an issuer that the API server accepts, but does not publish.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  {{- if and .Values.security.knative.namespace (not .Values.bindSubscriptions) }}
  # Knative's switches. A Role would need its namespace to exist already.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config-features]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.bindSubscriptions }}
  - apiGroups: [eventing.knative.dev]
    resources: [eventpolicies/status]
    verbs: [patch]
  - apiGroups: [messaging.knative.dev]
    resources: [subscriptions, subscriptions/status]
    verbs: [patch]
  {{- end }}
---
# Gathers the right to read each kind that a destination may refer to, as Knative's own role does.
# Sinks and dead-letter sinks need it with or without the binder.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-resolver
  labels:
    {{- include "channel.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        duck.knative.dev/addressable: "true"
      # The role above covers our own kinds. Were theirs gathered too, uninstalling would change these
      # rules, and Kubernetes' write of the new ones can bring back this role after Helm has deleted it.
      matchExpressions:
        - {key: quintet.internal/own-kinds, operator: DoesNotExist}
{{- range $role := list $name (print $name "-resolver") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "channel.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  {{- include "channel.subjects" $ | nindent 2 }}
{{- end }}
