{{- if .Values.security.sendTokens }}
{{- $account := include "eventing-subscription.serviceAccountName" . }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "serviceaccounts/token") "resourceNames" (list $account) "verbs" (list "create") }}
{{- $subjects := include "eventing-subscription.subjects" . | fromYamlArray }}
{{- include "eventing-subscription.grant" (dict "root" . "namespace" .Release.Namespace "suffix" "tokens" "rule" $rule "subjects" $subjects) }}
{{- end }}
{{- $namespace := include "eventing-subscription.channelNamespace" . }}
{{- range $source, $accounts := .Values.security.publishers }}
{{- $rule := dict "apiGroups" (list "eventing.kyma-project.io") "resources" (list "sources") "resourceNames" (list $source) "verbs" (list "publish") }}
{{- $subjects := list }}
{{- range $accounts }}
{{- $subjects = append $subjects (dict "kind" "ServiceAccount" "namespace" (dir .) "name" (base .)) }}
{{- end }}
{{- /* A source may hold characters that a name may not. */}}
{{- $suffix := print "source-" (sha256sum $source | trunc 12) }}
{{- include "eventing-subscription.grant" (dict "root" $ "namespace" $namespace "suffix" $suffix "rule" $rule "subjects" $subjects) }}
{{- end }}
