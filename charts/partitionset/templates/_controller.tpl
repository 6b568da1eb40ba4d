{{- /* Not empty if the sets, and so the Partitions, are in the cluster that runs the pod. */}}
{{- define "partitionset.setsAreLocal" -}}
{{- if not .Values.workspace.kubeconfigSecret.name }}true{{ end }}
{{- end }}

{{- /* Not empty if the Shards are. Without a kubeconfig of their own they are where the sets are. */}}
{{- define "partitionset.shardsAreLocal" -}}
{{- if not .Values.shards.kubeconfigSecret.name }}{{ include "partitionset.setsAreLocal" . }}{{ end }}
{{- end }}

{{- define "partitionset.validate" -}}
{{- if and .Values.workspace.all (include "partitionset.setsAreLocal" .) }}
{{- fail "workspace.all needs workspace.kubeconfigSecret.name: a Secret with a kubeconfig for kcp's root workspace" }}
{{- end }}
{{- if and (not .Values.workspace.all) (ne (.Values.workspace.endpointSlice | default "topology.kcp.io") "topology.kcp.io") }}
{{- fail "workspace.endpointSlice needs workspace.all=true" }}
{{- end }}
{{- end }}

{{- define "partitionset.args" -}}
- --shard-resource={{ .Values.shards.resource }}
{{- with .Values.deletionGrace }}
- {{ print "--deletion-grace=" . | quote }}
{{- end }}
{{- with .Values.class }}
- {{ print "--class=" . | quote }}
{{- end }}
{{- with .Values.shards.kubeconfigSecret }}
{{- if .name }}
- {{ print "--shards-kubeconfig=/etc/partitionset/shards/" .key | quote }}
{{- end }}
{{- end }}
{{- with .Values.workspace }}
{{- if .kubeconfigSecret.name }}
- {{ print "--kubeconfig=/etc/partitionset/workspace/" .kubeconfigSecret.key | quote }}
- {{ print "--leader-election-namespace=" .leaseNamespace | quote }}
{{- end }}
{{- if .all }}
- --all-workspaces
{{- with .endpointSlice }}
- {{ print "--endpoint-slice=" . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "partitionset.env" -}}
{{- end }}

{{- /* Each Secret is mounted whole, so that a kubeconfig can name certificates that lie beside it. */}}
{{- define "partitionset.volumes" -}}
{{- range $server := list "shards" "workspace" }}
{{- with (get $.Values $server).kubeconfigSecret.name }}
- name: {{ $server }}
  secret:
    secretName: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "partitionset.volumeMounts" -}}
{{- range $server := list "shards" "workspace" }}
{{- if (get $.Values $server).kubeconfigSecret.name }}
- name: {{ $server }}
  mountPath: /etc/partitionset/{{ $server }}
  readOnly: true
{{- end }}
{{- end }}
{{- end }}

{{- define "partitionset.ports" -}}
{{- end }}

{{- define "partitionset.skippedCrds" -}}
{{- if not (include "partitionset.setsAreLocal" .) }}
- partitionsets.topology.kcp.io
- partitions.topology.kcp.io
{{- end }}
{{- if not (and (include "partitionset.shardsAreLocal" .) (eq .Values.shards.resource "shards.core.kcp.io")) }}
- shards.core.kcp.io
{{- end }}
{{- end }}

{{- define "partitionset.alerts" -}}
- alert: QuintetPartitionSetNotReady
  expr: max by (job, workspace, set) (partitionset_ready{ {{- include "partitionset.series" . -}} }) == 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: {{ "PartitionSet {{ $labels.set }} is not ready; its conditions say why." | quote }}
- alert: QuintetPartitionSetContested
  expr: max by (job, workspace, set) (partitionset_contested{ {{- include "partitionset.series" . -}} }) == 1
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: {{ "Another controller also writes PartitionSet {{ $labels.set }}; its Contested condition names the remedy." | quote }}
{{- if .Values.workspace.all }}
- alert: QuintetPartitionSetShardDown
  expr: max by (job, url) (partitionset_endpoint_up{ {{- include "partitionset.series" . -}} }) == 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: {{ "The workspaces behind {{ $labels.url }} are not being served; the log says why." | quote }}
- alert: QuintetPartitionSetNoShards
  expr: absent(partitionset_endpoint_up{ {{- include "partitionset.series" . -}} })
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The slice {{ .Values.workspace.endpointSlice }} is missing or lists no shard, so no workspace is served.
{{- end }}
{{- end }}

{{- define "partitionset.tolerations" }}{{ end }}
