apiVersion: v1
kind: Service
metadata:
  {{- include "channel.metadata" . | nindent 2 }}
  {{- with .Values.ingress.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "channel.selectorLabels" . | nindent 4 }}
  ports:
    - {name: http-ingress, port: {{ .Values.ingress.service.port }}, targetPort: ingress}
    {{- if include "channel.tlsSecret" . }}
    - {name: https-ingress, port: {{ .Values.ingress.tls.port }}, targetPort: ingress-tls}
    {{- end }}
