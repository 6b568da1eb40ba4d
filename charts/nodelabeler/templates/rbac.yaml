apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nodelabeler.clusterName" . }}
  labels:
    {{- include "nodelabeler.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    # `get` reads a Node again: after a conflict in `cleanup`, and after a reload that needs more of it.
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
