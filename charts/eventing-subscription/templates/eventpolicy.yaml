{{- $namespace := include "eventing-subscription.channelNamespace" . }}
{{- /* Without a policy, Quintet's channel takes events only from its own namespace. */}}
{{- if and .Values.publisher.enabled .Values.security.sendTokens (hasPrefix "messaging.cloud.google.com/" .Values.channel.apiVersion) (ne $namespace .Release.Namespace) }}
apiVersion: eventing.knative.dev/v1alpha1
kind: EventPolicy
metadata:
  name: {{ include "eventing-subscription.clusterName" . }}
  namespace: {{ $namespace }}
  labels:
    {{- include "eventing-subscription.labels" . | nindent 4 }}
spec:
  to:
    - selector:
        apiVersion: {{ .Values.channel.apiVersion }}
        kind: {{ .Values.channel.kind }}
        matchLabels: {quintet.internal/managed-by: eventing-subscription}
  from:
    - sub: system:serviceaccount:{{ .Release.Namespace }}:{{ include "eventing-subscription.serviceAccountName" . }}
{{- end }}
