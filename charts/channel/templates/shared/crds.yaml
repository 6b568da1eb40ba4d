{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- /* In `templates/`, because Helm never upgrades what is in `crds/`. */}}
{{- if .Values.crds.enabled }}
{{- $skipped := include "channel.skippedCrds" . | fromYamlArray }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if not (has $crd.metadata.name $skipped) }}
{{- if $.Values.crds.keep }}
{{- $_ := merge $crd.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
