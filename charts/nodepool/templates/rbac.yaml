apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nodepool.clusterName" . }}
  labels:
    {{- include "nodepool.labels" . | nindent 4 }}
rules:
  # Every Node is watched, since one that has left its pool has no label to select it by.
  # `get` is for `cleanup`, which reads a Node again after a conflict.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch{{ if .Values.syncConfigurations }}, get, patch{{ end }}]
  # `get` confirms a pool before a Node takes its turn. `patch` sets its type label.
  - apiGroups: [apps.openyurt.io]
    resources: [nodepools]
    verbs: [list, watch, patch{{ if .Values.syncConfigurations }}, get{{ end }}]
  - apiGroups: [apps.openyurt.io]
    resources: [nodepools/status]
    verbs: [patch]
  {{- if and .Values.syncConfigurations (or (.Values.rollout).allowDrain (.Values.rollout).drain) }}
  # A drain lists the pods of one Node, and evicts them. The next waits while their replacements are Pending.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "nodepool.clusterName" . }}
  labels:
    {{- include "nodepool.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "nodepool.clusterName" . }}
subjects:
  {{- include "nodepool.subjects" . | nindent 2 }}
