{{- /* Across the cluster these rights would be near those of its administrator, so each namespace gets its own. */}}
{{- $name := print (include "channel.clusterName" .) "-credentials" }}
{{- $secretNamespaces := .Values.webhookSecretNamespaces }}
{{- $accounts := dict }}
{{- if eq .Values.broker "pubsub" }}
{{- $secretNamespaces = concat $secretNamespaces .Values.pubsub.secretNamespaces }}
{{- $accounts = .Values.pubsub.workloadIdentity.accounts }}
{{- end }}
{{- range $namespace := concat $secretNamespaces (keys $accounts) | uniq | sortAlpha }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "channel.labels" $ | nindent 4 }}
rules:
  {{- if has $namespace $secretNamespaces }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  {{- end }}
  {{- with get $accounts $namespace }}
  {{- $serviceAccounts := list }}
  {{- range . }}
  {{- $serviceAccounts = splitList "@" . | first | trim | append $serviceAccounts | uniq }}
  {{- end }}
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: {{ toJson $serviceAccounts }}
    verbs: [create]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: {{ toJson $serviceAccounts }}
    verbs: [get, patch, delete]
  # Kubernetes cannot limit this one by name.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create]
  # Some clusters require this of whoever makes these a ServiceAccount's owners.
  - apiGroups: [pubsub.cloud.google.com]
    resources: [topics/finalizers, pullsubscriptions/finalizers]
    verbs: [update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "channel.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  {{- include "channel.subjects" $ | nindent 2 }}
{{- end }}
