{{- /* The Secret with the ingress's certificate. Empty if there is none. */}}
{{- define "channel.tlsSecret" -}}
{{- if .Values.ingress.tls.secret }}
{{- .Values.ingress.tls.secret }}
{{- else if .Values.ingress.tls.issuerRef }}
{{- include "channel.fullname" . }}-tls
{{- end }}
{{- end }}

{{- define "channel.ingressTlsUrl" -}}
{{- $port := int .Values.ingress.tls.port }}
{{- $host := printf "%s.%s.svc.%s" (include "channel.fullname" .) .Release.Namespace .Values.clusterDomain }}
{{- $path := (urlParse .Values.ingress.url).path }}
{{- .Values.ingress.tls.url | default (printf "https://%s%s%s" $host (eq $port 443 | ternary "" (printf ":%d" $port)) $path) }}
{{- end }}

{{- define "channel.validateSecurity" -}}
{{- if and (has .Values.security.transportEncryption (list "permissive" "strict")) (not (include "channel.tlsSecret" .)) }}
{{- fail "security.transportEncryption needs ingress.tls.secret or ingress.tls.issuerRef" }}
{{- end }}
{{- end }}

{{- define "channel.securityArgs" -}}
{{- with .Values.security }}
{{- /* YAML reads an unquoted `off` as false. */}}
{{- with toString .authentication | replace "false" "off" }}
- --authentication={{ . }}
{{- end }}
{{- with .defaultAuthorizationMode }}
- --default-authorization-mode={{ . }}
{{- end }}
{{- with .oidcDiscoveryBaseUrl }}
- {{ print "--oidc-discovery-base-url=" . | quote }}
{{- end }}
{{- with .transportEncryption }}
- --transport-encryption={{ . }}
{{- end }}
{{- if ne .knative.namespace "knative-eventing" }}
- {{ print "--knative-namespace=" .knative.namespace | quote }}
{{- end }}
{{- end }}
{{- if include "channel.tlsSecret" . }}
- --ingress-tls-bind-address=:8443
- {{ print "--ingress-tls-url=" (include "channel.ingressTlsUrl" .) | quote }}
- --ingress-tls-directory=/etc/channel/tls
{{- end }}
{{- end }}

{{- /* A role with these `rules` and its binding, in `namespace` or, for `*`, across the cluster. */}}
{{- define "channel.grant" -}}
{{- $kind := eq .namespace "*" | ternary "ClusterRole" "Role" }}
{{- $name := print (include "channel.clusterName" .root) "-" .suffix }}
{{- $metadata := dict "name" $name "labels" (include "channel.labels" .root | fromYaml) }}
{{- if eq $kind "Role" }}
{{- $_ := set $metadata "namespace" .namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- include "channel.subjects" .root | nindent 2 }}
{{- end }}

{{- define "channel.tokenRules" -}}
- apiGroups: [""]
  resources: [serviceaccounts/token]
  verbs: [create]
# An account's owner is checked before each token. The binder also makes the accounts.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get{{ if .Values.bindSubscriptions }}, create{{ end }}]
{{- end }}
