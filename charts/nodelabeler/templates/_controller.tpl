{{- define "nodelabeler.validate" -}}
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
- --config=/etc/nodelabeler/config.yaml
- {{ print "--installation=" (include "nodelabeler.installation" .) | quote }}
{{- with .Values.targetNodeSelector }}
- {{ print "--node-selector=" . | quote }}
{{- end }}
{{- with .Values.removeLabels }}
- {{ print "--remove-labels=" (join "," .) | quote }}
{{- end }}
{{- end }}

{{- define "nodelabeler.volumes" -}}
- name: config
  configMap:
    name: {{ .Values.existingConfigMap | default (include "nodelabeler.fullname" .) | quote }}
{{- end }}

{{- define "nodelabeler.volumeMounts" -}}
- {name: config, mountPath: /etc/nodelabeler, readOnly: true}
{{- end }}

{{- /* The pod must outlast the taint of a pool that its own rule put the Node in. Kubernetes uses the first toleration that matches,
so the pod still leaves a dead Node. NoSchedule is not tolerated in general, or it could be put back there. */}}
{{- define "nodelabeler.tolerations" -}}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {operator: Exists, effect: NoExecute}
- {key: quintet.internal/draining, operator: Exists, effect: NoSchedule}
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
