{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- define "channel.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- /* At most 55 characters, which leaves room for a suffix in a Service's name. */}}
{{- define "channel.fullname" -}}
{{- $name := include "channel.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- default $joined .Values.fullnameOverride | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- /* For cluster-scoped objects, since two namespaces may hold releases of one name. */}}
{{- define "channel.clusterName" -}}
{{ include "channel.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "channel.serviceAccountName" -}}
{{- default (include "channel.fullname" .) .Values.serviceAccount.name }}
{{- end }}

{{- define "channel.selectorLabels" -}}
app.kubernetes.io/name: {{ include "channel.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "channel.labels" -}}
{{ include "channel.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: quintet
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The metadata of a namespaced object that is named after the release. */}}
{{- define "channel.metadata" -}}
name: {{ include "channel.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "channel.labels" . | nindent 2 }}
{{- end }}

{{- /* The `subjects` of a binding to the controller. */}}
{{- define "channel.subjects" -}}
- kind: ServiceAccount
  name: {{ include "channel.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "channel.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- /* Picks this release's series in PromQL. */}}
{{- define "channel.series" -}}
job="{{ include "channel.job" . }}"
{{- end }}

{{- define "channel.job" -}}
{{ .Release.Namespace }}/{{ include "channel.fullname" . }}
{{- end }}
