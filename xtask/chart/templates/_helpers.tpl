{{- define "CHART.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- /* At most 55 characters, which leaves room for a suffix in a Service's name. */}}
{{- define "CHART.fullname" -}}
{{- $name := include "CHART.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- default $joined .Values.fullnameOverride | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- /* For cluster-scoped objects, since two namespaces may hold releases of one name. */}}
{{- define "CHART.clusterName" -}}
{{ include "CHART.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "CHART.serviceAccountName" -}}
{{- default (include "CHART.fullname" .) .Values.serviceAccount.name }}
{{- end }}

{{- define "CHART.selectorLabels" -}}
app.kubernetes.io/name: {{ include "CHART.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "CHART.labels" -}}
{{ include "CHART.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: quintet
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The metadata of a namespaced object that is named after the release. */}}
{{- define "CHART.metadata" -}}
name: {{ include "CHART.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "CHART.labels" . | nindent 2 }}
{{- end }}

{{- /* The `subjects` of a binding to the controller. */}}
{{- define "CHART.subjects" -}}
- kind: ServiceAccount
  name: {{ include "CHART.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "CHART.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- /* Picks this release's series in PromQL. */}}
{{- define "CHART.series" -}}
job="{{ include "CHART.job" . }}"
{{- end }}

{{- define "CHART.job" -}}
{{ .Release.Namespace }}/{{ include "CHART.fullname" . }}
{{- end }}
