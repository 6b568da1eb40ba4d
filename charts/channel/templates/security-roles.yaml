{{- range .Values.security.tokenNamespaces | uniq | sortAlpha }}
{{- include "channel.grant" (dict "root" $ "namespace" . "suffix" "tokens" "rules" (include "channel.tokenRules" $)) }}
{{- end }}
{{- with .Values.security.knative }}
{{- if and .readTrustBundles .namespace }}
{{- $rules := "- {apiGroups: [\"\"], resources: [configmaps], verbs: [list, watch]}" }}
{{- include "channel.grant" (dict "root" $ "namespace" .namespace "suffix" "trust-bundles" "rules" $rules) }}
{{- end }}
{{- end }}
