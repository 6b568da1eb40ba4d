{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- define "nodelabeler.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- /* At most 55 characters, which leaves room for a suffix in a Service's name. */}}
{{- define "nodelabeler.fullname" -}}
{{- $name := include "nodelabeler.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- default $joined .Values.fullnameOverride | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- /* For cluster-scoped objects, since two namespaces may hold releases of one name. */}}
{{- define "nodelabeler.clusterName" -}}
{{ include "nodelabeler.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "nodelabeler.serviceAccountName" -}}
{{- default (include "nodelabeler.fullname" .) .Values.serviceAccount.name }}
{{- end }}

{{- define "nodelabeler.selectorLabels" -}}
app.kubernetes.io/name: {{ include "nodelabeler.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nodelabeler.labels" -}}
{{ include "nodelabeler.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: quintet
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The metadata of a namespaced object that is named after the release. */}}
{{- define "nodelabeler.metadata" -}}
name: {{ include "nodelabeler.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nodelabeler.labels" . | nindent 2 }}
{{- end }}

{{- /* The `subjects` of a binding to the controller. */}}
{{- define "nodelabeler.subjects" -}}
- kind: ServiceAccount
  name: {{ include "nodelabeler.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "nodelabeler.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- /* Picks this release's series in PromQL. */}}
{{- define "nodelabeler.series" -}}
job="{{ include "nodelabeler.job" . }}"
{{- end }}

{{- define "nodelabeler.job" -}}
{{ .Release.Namespace }}/{{ include "nodelabeler.fullname" . }}
{{- end }}
