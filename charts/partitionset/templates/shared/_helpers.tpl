{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- define "partitionset.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- /* At most 55 characters, which leaves room for a suffix in a Service's name. */}}
{{- define "partitionset.fullname" -}}
{{- $name := include "partitionset.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- default $joined .Values.fullnameOverride | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- /* For cluster-scoped objects, since two namespaces may hold releases of one name. */}}
{{- define "partitionset.clusterName" -}}
{{ include "partitionset.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "partitionset.serviceAccountName" -}}
{{- default (include "partitionset.fullname" .) .Values.serviceAccount.name }}
{{- end }}

{{- define "partitionset.selectorLabels" -}}
app.kubernetes.io/name: {{ include "partitionset.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "partitionset.labels" -}}
{{ include "partitionset.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: quintet
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The metadata of a namespaced object that is named after the release. */}}
{{- define "partitionset.metadata" -}}
name: {{ include "partitionset.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "partitionset.labels" . | nindent 2 }}
{{- end }}

{{- /* The `subjects` of a binding to the controller. */}}
{{- define "partitionset.subjects" -}}
- kind: ServiceAccount
  name: {{ include "partitionset.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "partitionset.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- /* Picks this release's series in PromQL. */}}
{{- define "partitionset.series" -}}
job="{{ include "partitionset.job" . }}"
{{- end }}

{{- define "partitionset.job" -}}
{{ .Release.Namespace }}/{{ include "partitionset.fullname" . }}
{{- end }}
