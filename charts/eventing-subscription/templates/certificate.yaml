{{- if and .Values.publisher.enabled .Values.publisher.tls.issuerRef }}
{{- $service := printf "%s.%s" (include "eventing-subscription.publisherName" .) .Release.Namespace }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "eventing-subscription.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "eventing-subscription.tlsSecret" . | quote }}
  issuerRef: {{ toJson .Values.publisher.tls.issuerRef }}
  {{- /* Vault, Venafi and a valid self-signed certificate need a common name, which has at most 64 characters. */}}
  {{- if le (len $service) 64 }}
  commonName: {{ $service | quote }}
  {{- else }}
  subject: {organizationalUnits: [{{ $.Release.Namespace | quote }}]}
  {{- end }}
  dnsNames: {{ list (print $service ".svc.cluster.local") (print $service ".svc") $service | toJson }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
