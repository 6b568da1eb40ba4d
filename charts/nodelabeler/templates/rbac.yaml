apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nodelabeler.clusterName" . }}
  labels:
    {{- include "nodelabeler.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    # `get` is for `cleanup`, which reads a Node again after a conflict.
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "nodelabeler.clusterName" . }}
  labels:
    {{- include "nodelabeler.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "nodelabeler.clusterName" . }}
subjects:
  {{- include "nodelabeler.subjects" . | nindent 2 }}
