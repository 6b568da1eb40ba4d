{{- define "nodepool.validate" -}}
{{- end }}

{{- define "nodepool.args" -}}
- --enable-sync-nodepool-configurations={{ .Values.syncConfigurations }}
{{- end }}

{{- define "nodepool.env" -}}
{{- end }}

{{- define "nodepool.volumes" -}}
{{- end }}

{{- define "nodepool.volumeMounts" -}}
{{- end }}

{{- define "nodepool.ports" -}}
{{- end }}

{{- define "nodepool.skippedCrds" -}}
{{- end }}

{{- define "nodepool.alerts" -}}
{{- $series := include "nodepool.series" . }}
- alert: QuintetNodePoolInvalid
  expr: max by (job) (nodepool_invalid_pools{ {{- $series -}} }) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: A NodePool cannot be applied, so new members lack its taints. Its InvalidSpec Event says why.
- alert: QuintetNodePoolKeyContested
  expr: max by (job, key) (nodepool_contested_nodes{ {{- $series -}} }) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Another writer keeps changing a key that a NodePool sets. KeyContested Events name the Nodes.
{{- end }}
