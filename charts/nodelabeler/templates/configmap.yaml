{{- if and (include "nodelabeler.isConfigured" .) (not .Values.existingConfigMap) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodelabeler.metadata" . | nindent 2 }}
data:
  {{- if .Values.config }}
  config.yaml: {{ toJson .Values.config }}
  {{- else }}
  {{- /* Null is how Helm drops a value that another values file has set. */}}
  {{- $labels := dict }}
  {{- range $key, $value := .Values.labels }}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $labels $key $value }}{{ end }}
  {{- end }}
  config.yaml: |
    {{- set (pick .Values "distributions" "rules") "labels" $labels | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
