{{- /* Not empty if a value configures labels. Without one the controller gets no file, and keeps what it has set. */}}
{{- define "nodelabeler.isConfigured" -}}
{{- with .Values }}{{ if or .labels .distributions .rules (trim (.config | default "")) .existingConfigMap }}true{{ end }}{{ end }}
{{- end }}

{{- define "nodelabeler.validate" -}}
{{- if not (include "nodelabeler.isConfigured" .) }}
{{- $remedy := "To have all labels removed, pass --set-literal config={}" }}
{{- if kindIs "string" .Values.config }}{{ fail (print "config is empty; check the file that it came from. " $remedy) }}{{ end }}
{{- $installed := lookup "v1" "ConfigMap" .Release.Namespace (include "nodelabeler.fullname" .) | dig "data" "config.yaml" "" | fromYaml }}
{{- if and .Release.IsUpgrade (or $installed.labels $installed.distributions $installed.rules) }}
{{- fail (print "this upgrade has no labels or rules, and the installed release has some; pass its values again. " $remedy) }}
{{- end }}
{{- end }}
{{- $hasValues := or .Values.labels .Values.distributions .Values.rules }}
{{- if and .Values.existingConfigMap (or $hasValues .Values.config) }}
{{- fail "with existingConfigMap, put labels, distributions and rules in that ConfigMap" }}
{{- end }}
{{- if and .Values.config $hasValues }}
{{- fail "with config, put labels, distributions and rules in that text" }}
{{- end }}
{{- $_ := include "nodelabeler.checkConfig" . }}
{{- end }}

{{- /* It becomes the name of an annotation, which holds 63 characters. */}}
{{- define "nodelabeler.installation" -}}
{{- $name := printf "%s.%s" .Release.Namespace .Release.Name }}
{{- $short := printf "%s-%s" (trunc 54 $name) (sha256sum $name | trunc 8) }}
{{- .Values.installation | default (gt (len $name) 63 | ternary $short $name) }}
{{- end }}

{{- define "nodelabeler.args" -}}
{{- if include "nodelabeler.isConfigured" . }}
- --config=/etc/nodelabeler/config.yaml
{{- end }}
- {{ print "--installation=" (include "nodelabeler.installation" .) | quote }}
{{- with .Values.targetNodeSelector }}
- {{ print "--node-selector=" . | quote }}
{{- end }}
{{- with .Values.removeLabels }}
- {{ print "--remove-labels=" (join "," .) | quote }}
{{- end }}
{{- with .Values.allowReservedKeys }}
- {{ print "--allow-reserved-keys=" (join "," .) | quote }}
{{- end }}
{{- with .Values.removalGrace }}
- {{ print "--removal-grace=" . | quote }}
{{- end }}
{{- with (.Values.rollout).batch }}
- {{ print "--rollout-batch=" . | quote }}
{{- end }}
{{- with (.Values.rollout).interval }}
- {{ print "--rollout-interval=" . | quote }}
{{- end }}
{{- end }}

{{- define "nodelabeler.volumes" -}}
{{- if include "nodelabeler.isConfigured" . }}
- name: config
  configMap:
    name: {{ .Values.existingConfigMap | default (include "nodelabeler.fullname" .) | quote }}
{{- end }}
{{- end }}

{{- define "nodelabeler.volumeMounts" -}}
{{- if include "nodelabeler.isConfigured" . }}
- {name: config, mountPath: /etc/nodelabeler, readOnly: true}
{{- end }}
{{- end }}

{{- /* The pod must run and start under the taint of a pool that its own rule put the Nodes in, or nothing could revert that.
Kubernetes uses the first toleration that matches, so the pod still leaves a dead Node. */}}
{{- define "nodelabeler.tolerations" -}}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {operator: Exists, effect: NoExecute}
- {operator: Exists, effect: NoSchedule}
{{- end }}

{{- define "nodelabeler.alerts" -}}
- alert: QuintetNodeLabelerConfigBroken
  expr: min by (job) (nodelabeler_config_last_reload_successful{ {{- include "nodelabeler.series" . -}} }) == 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The label configuration is broken. An earlier one is in force, and a new pod would not start.
- alert: QuintetNodeLabelContested
  expr: max by (job, key) (nodelabeler_contested_nodes{ {{- include "nodelabeler.series" . -}} }) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: Another writer wants a different value for a Node label. The Nodes' Events say more.
{{- end }}

{{- define "nodelabeler.env" }}{{ end }}
{{- define "nodelabeler.ports" }}{{ end }}
{{- define "nodelabeler.skippedCrds" }}{{ end }}
