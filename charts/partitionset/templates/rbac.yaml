{{- /* Rights on another server come with its kubeconfig. */}}
{{- if include "partitionset.setsAreLocal" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "partitionset.clusterName" . }}
  labels:
    {{- include "partitionset.labels" . | nindent 4 }}
rules:
  - apiGroups: [topology.kcp.io]
    resources: [partitionsets]
    verbs: [get, list, watch]
  - apiGroups: [topology.kcp.io]
    resources: [partitionsets/status]
    verbs: [patch]
  # Clusters that enforce owner-reference permissions ask this of whoever sets blockOwnerDeletion.
  - apiGroups: [topology.kcp.io]
    resources: [partitionsets/finalizers]
    verbs: [update]
  - apiGroups: [topology.kcp.io]
    resources: [partitions]
    verbs: [get, list, watch, create, patch, delete]
  # A name that a slice refers to is kept, or given back to a Partition that was lost.
  - apiGroups: [apis.kcp.io]
    resources: [apiexportendpointslices]
    verbs: [list]
  {{- if include "partitionset.shardsAreLocal" . }}
  {{- $resource := splitList "." .Values.shards.resource }}
  - apiGroups: [{{ rest $resource | join "." | quote }}]
    resources: [{{ first $resource | quote }}]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "partitionset.clusterName" . }}
  labels:
    {{- include "partitionset.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "partitionset.clusterName" . }}
subjects:
  {{- include "partitionset.subjects" . | nindent 2 }}
{{- end }}
