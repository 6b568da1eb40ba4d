{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodelabeler.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- pick .Values "labels" "distributions" "rules" | toYaml | nindent 4 }}
{{- end }}
