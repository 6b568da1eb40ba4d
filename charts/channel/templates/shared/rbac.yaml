{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "channel.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "channel.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "channel.clusterName" . }}.events
  labels:
    {{- include "channel.labels" . | nindent 4 }}
rules:
  # An Event goes to its object's namespace, or to `default` for a cluster-scoped one.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "channel.clusterName" . }}.events
  labels:
    {{- include "channel.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "channel.clusterName" . }}.events
subjects:
  {{- include "channel.subjects" . | nindent 2 }}
{{- if .Values.leaderElection.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "channel.fullname" . }}.lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "channel.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "channel.fullname" . | quote }}]
    verbs: [get, list, watch, patch]
  # A create cannot be limited by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "channel.fullname" . }}.lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "channel.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "channel.fullname" . }}.lease
subjects:
  {{- include "channel.subjects" . | nindent 2 }}
{{- end }}
