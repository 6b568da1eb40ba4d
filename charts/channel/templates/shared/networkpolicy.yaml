{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- if .Values.networkPolicy.enabled }}
{{- $ports := include "channel.ports" . | fromYamlArray }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "channel.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "channel.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- with .Values.networkPolicy.ingress }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    - ports:
        - port: metrics
        - port: probes
        {{- range $ports }}
        - port: {{ .name }}
        {{- end }}
    {{- end }}
  egress:
    {{- if .Values.networkPolicy.egress }}
    {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
    {{- else if $ports }}
    # Events go to addresses that users choose.
    - {}
    {{- else }}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - port: 443
        - port: 6443
        {{- with .Values.tracing.endpoint }}
        - port: {{ regexFind ":[0-9]+$" (urlParse .).host | trimPrefix ":" | default (hasPrefix "https" . | ternary 443 80) }}
        {{- end }}
    {{- end }}
{{- end }}
