{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- with .Values.podDisruptionBudget }}
{{- if .enabled }}
{{- $hasMinimum := not (kindIs "invalid" .minAvailable) }}
{{- $hasMaximum := not (kindIs "invalid" .maxUnavailable) }}
{{- if and $hasMinimum $hasMaximum }}
{{- fail "set podDisruptionBudget.minAvailable or podDisruptionBudget.maxUnavailable, not both" }}
{{- end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "channel.metadata" $ | nindent 2 }}
spec:
  {{- if $hasMinimum }}
  minAvailable: {{ .minAvailable }}
  {{- else }}
  maxUnavailable: {{ $hasMaximum | ternary .maxUnavailable 1 }}
  {{- end }}
  unhealthyPodEvictionPolicy: {{ .unhealthyPodEvictionPolicy }}
  selector:
    matchLabels:
      {{- include "channel.selectorLabels" $ | nindent 6 }}
{{- end }}
{{- end }}
