{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- define "nodepool.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- /* At most 55 characters, which leaves room for a suffix in a Service's name. */}}
{{- define "nodepool.fullname" -}}
{{- $name := include "nodepool.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- default $joined .Values.fullnameOverride | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- /* For cluster-scoped objects, since two namespaces may hold releases of one name. */}}
{{- define "nodepool.clusterName" -}}
{{ include "nodepool.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "nodepool.serviceAccountName" -}}
{{- default (include "nodepool.fullname" .) .Values.serviceAccount.name }}
{{- end }}

{{- define "nodepool.selectorLabels" -}}
app.kubernetes.io/name: {{ include "nodepool.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nodepool.labels" -}}
{{ include "nodepool.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: quintet
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The metadata of a namespaced object that is named after the release. */}}
{{- define "nodepool.metadata" -}}
name: {{ include "nodepool.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nodepool.labels" . | nindent 2 }}
{{- end }}

{{- /* The `subjects` of a binding to the controller. */}}
{{- define "nodepool.subjects" -}}
- kind: ServiceAccount
  name: {{ include "nodepool.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "nodepool.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- /* Picks this release's series in PromQL. */}}
{{- define "nodepool.series" -}}
job="{{ include "nodepool.job" . }}"
{{- end }}

{{- define "nodepool.job" -}}
{{ .Release.Namespace }}/{{ include "nodepool.fullname" . }}
{{- end }}
