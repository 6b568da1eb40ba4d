{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- define "eventing-subscription.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- /* At most 55 characters, which leaves room for a suffix in a Service's name. */}}
{{- define "eventing-subscription.fullname" -}}
{{- $name := include "eventing-subscription.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- default $joined .Values.fullnameOverride | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- /* For cluster-scoped objects, since two namespaces may hold releases of one name. */}}
{{- define "eventing-subscription.clusterName" -}}
{{ include "eventing-subscription.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "eventing-subscription.serviceAccountName" -}}
{{- default (include "eventing-subscription.fullname" .) .Values.serviceAccount.name }}
{{- end }}

{{- define "eventing-subscription.selectorLabels" -}}
app.kubernetes.io/name: {{ include "eventing-subscription.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "eventing-subscription.labels" -}}
{{ include "eventing-subscription.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: quintet
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The metadata of a namespaced object that is named after the release. */}}
{{- define "eventing-subscription.metadata" -}}
name: {{ include "eventing-subscription.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "eventing-subscription.labels" . | nindent 2 }}
{{- end }}

{{- /* The `subjects` of a binding to the controller. */}}
{{- define "eventing-subscription.subjects" -}}
- kind: ServiceAccount
  name: {{ include "eventing-subscription.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "eventing-subscription.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- /* Picks this release's series in PromQL. */}}
{{- define "eventing-subscription.series" -}}
job="{{ include "eventing-subscription.job" . }}"
{{- end }}

{{- define "eventing-subscription.job" -}}
{{ .Release.Namespace }}/{{ include "eventing-subscription.fullname" . }}
{{- end }}
