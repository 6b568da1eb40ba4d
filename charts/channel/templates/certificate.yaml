{{- with .Values.ingress.tls.issuerRef }}
{{- $service := printf "%s.%s" (include "channel.fullname" $) $.Release.Namespace }}
{{- $announced := (include "channel.ingressTlsUrl" $ | urlParse).hostname }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "channel.metadata" $ | nindent 2 }}
spec:
  secretName: {{ include "channel.tlsSecret" $ | quote }}
  issuerRef: {{ toJson . }}
  {{- /* Vault, Venafi and a valid self-signed certificate need a common name, which has at most 64 characters. */}}
  {{- if le (len $service) 64 }}
  commonName: {{ $service | quote }}
  {{- else }}
  subject: {organizationalUnits: [{{ $.Release.Namespace | quote }}]}
  {{- end }}
  dnsNames: {{ list $announced (print $service ".svc." $.Values.clusterDomain) (print $service ".svc") $service | uniq | toJson }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
