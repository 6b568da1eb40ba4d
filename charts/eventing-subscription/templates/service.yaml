{{- if .Values.publisher.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "eventing-subscription.publisherName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "eventing-subscription.labels" . | nindent 4 }}
  {{- with .Values.publisher.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "eventing-subscription.selectorLabels" . | nindent 4 }}
  ports:
    - {name: http-publish, port: {{ .Values.publisher.service.port }}, targetPort: publish}
    {{- if include "eventing-subscription.tlsSecret" . }}
    - {name: https-publish, port: {{ .Values.publisher.tls.port }}, targetPort: publish-tls}
    {{- end }}
{{- end }}
