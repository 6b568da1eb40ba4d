apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nodepool.clusterName" . }}
  labels:
    {{- include "nodepool.labels" . | nindent 4 }}
rules:
  # Every Node is watched, since one that has left its pool has no label to select it by.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch{{ if .Values.syncConfigurations }}, patch{{ end }}]
  # `get` confirms that a pool is gone before its members are released. `patch` sets its type label.
  - apiGroups: [apps.openyurt.io]
    resources: [nodepools]
    verbs: [list, watch, patch{{ if .Values.syncConfigurations }}, get{{ end }}]
  - apiGroups: [apps.openyurt.io]
    resources: [nodepools/status]
    verbs: [patch]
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
