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
  dnsNames: {{ list $announced (print $service ".svc." $.Values.clusterDomain) (print $service ".svc") $service | uniq | toJson }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
