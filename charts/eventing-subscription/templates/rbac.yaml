{{- $name := include "eventing-subscription.clusterName" . }}
{{- $channelNamespace := include "eventing-subscription.channelNamespace" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "eventing-subscription.labels" . | nindent 4 }}
rules:
  # `patch` is for the finalizers. `get` confirms that a Subscription is gone before its delivery is ended.
  - apiGroups: [eventing.kyma-project.io]
    resources: [subscriptions]
    verbs: [get, list, watch, patch]
  - apiGroups: [eventing.kyma-project.io]
    resources: [subscriptions/status]
    verbs: [patch]
  - apiGroups: [applicationconnector.kyma-project.io]
    resources: [eventactivations]
    verbs: [list, watch, patch]
  # A v1alpha2 sink must name a Service that exists. Only the names are read.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  {{- if has .Values.security.authentication (list "audit" "required") }}
  # Asks whose a token is, and whether that producer may publish as a source.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "eventing-subscription.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  {{- include "eventing-subscription.subjects" . | nindent 2 }}
---
# Knative's kinds are touched in the channel namespace only.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $channelNamespace }}
  labels:
    {{- include "eventing-subscription.labels" . | nindent 4 }}
rules:
  {{- with .Values.channel }}
  - apiGroups: [{{ splitList "/" .apiVersion | first | quote }}]
    resources: [{{ .resource | default (print (lower .kind) "s") | quote }}]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  - apiGroups: [messaging.knative.dev]
    resources: [subscriptions]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $channelNamespace }}
  labels:
    {{- include "eventing-subscription.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  {{- include "eventing-subscription.subjects" . | nindent 2 }}
