{{- /* The Secret with the publisher's certificate. Empty if there is none. */}}
{{- define "eventing-subscription.tlsSecret" -}}
{{- if not .Values.publisher.enabled }}
{{- else if .Values.publisher.tls.secret }}
{{- .Values.publisher.tls.secret }}
{{- else if .Values.publisher.tls.issuerRef }}
{{- include "eventing-subscription.fullname" . }}-tls
{{- end }}
{{- end }}

{{- define "eventing-subscription.validateSecurity" -}}
{{- if and .Values.publisher.enabled (ne .Values.security.transportEncryption "disabled") (not (include "eventing-subscription.tlsSecret" .)) }}
{{- fail "security.transportEncryption needs publisher.tls.secret or publisher.tls.issuerRef" }}
{{- end }}
{{- end }}

{{- define "eventing-subscription.securityArgs" -}}
{{- /* YAML reads an unquoted `off` as false. */}}
- --authentication={{ toString .Values.security.authentication | replace "false" "off" }}
- {{ print "--publish-audience=" .Values.security.audience | quote }}
{{- if include "eventing-subscription.tlsSecret" . }}
- --transport-encryption={{ .Values.security.transportEncryption }}
- --publish-tls-bind-address=:8443
- --publish-tls-directory=/etc/publisher/tls
{{- end }}
{{- if .Values.security.sendTokens }}
- {{ print "--service-account=" (include "eventing-subscription.serviceAccountName" .) | quote }}
{{- end }}
{{- end }}

{{- /* A Role with one `rule`, and its binding to `subjects`. */}}
{{- define "eventing-subscription.grant" -}}
{{- $name := print (include "eventing-subscription.clusterName" .root) "-" .suffix }}
{{- $metadata := dict "name" $name "namespace" .namespace "labels" (include "eventing-subscription.labels" .root | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- list .rule | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  {{- toYaml .subjects | nindent 2 }}
{{- end }}
