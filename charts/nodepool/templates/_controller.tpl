{{- define "nodepool.validate" -}}
{{- end }}

{{- define "nodepool.args" -}}
- --enable-sync-nodepool-configurations={{ .Values.syncConfigurations }}
{{- with .Values.allowReservedKeys }}
- {{ print "--allow-reserved-keys=" (join "," .) | quote }}
{{- end }}
{{- with .Values.rollout }}
{{- with .batch }}
- {{ print "--rollout-batch=" . | quote }}
{{- end }}
{{- with .interval }}
- {{ print "--rollout-interval=" . | quote }}
{{- end }}
{{- if .paused }}
- --rollout-paused=true
{{- end }}
{{- if eq (toString .drain) "false" }}
- --rollout-drain=false
{{- end }}
{{- with .drainTimeout }}
- {{ print "--rollout-drain-timeout=" . | quote }}
{{- end }}
{{- with .maxPending }}
- --rollout-max-pending={{ int . }}
{{- end }}
{{- with .window }}
- {{ print "--rollout-window=" . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The pod must run and start under any pool's taint, or nothing could take that off again. Kubernetes uses the first
toleration that matches, so the pod still leaves a dead Node. */}}
{{- define "nodepool.tolerations" -}}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {operator: Exists, effect: NoExecute}
- {operator: Exists, effect: NoSchedule}
{{- end }}

{{- /* The apiVersion under which the cluster serves MutatingAdmissionPolicy, if it does. The alpha
of Kubernetes 1.32 and 1.33 refuses this policy. */}}
{{- define "nodepool.mutatingPolicyVersion" -}}
{{- $served := "" }}
{{- range list "v1beta1" "v1" }}
{{- $version := print "admissionregistration.k8s.io/" . }}
{{- if $.Capabilities.APIVersions.Has (print $version "/MutatingAdmissionPolicy") }}{{ $served = $version }}{{ end }}
{{- end }}
{{- $served }}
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
    summary: A NodePool cannot be applied, so members lack its taints. Its Stalled condition says why.
- alert: QuintetNodePoolMissing
  expr: max by (job) (nodepool_orphaned_nodes{ {{- $series -}} }) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Nodes name a NodePool that does not exist, and keep what it gave them. NodePoolNotFound Events name them.
- alert: QuintetNodePoolDrainTimedOut
  expr: max by (job, pool, node, blocking_pod) (nodepool_timed_out_drains{ {{- $series -}} }) > 0
  labels: {severity: warning}
  annotations:
    summary: {{ "The rollout of NodePool {{ $labels.pool }} cannot drain Node {{ $labels.node }} of pod {{ $labels.blocking_pod }}." | quote }}
- alert: QuintetNodePoolKeyContested
  expr: max by (job, key) (nodepool_contested_nodes{ {{- $series -}} }) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Another writer keeps changing a key that a NodePool sets. KeyContested Events name the Nodes.
{{- end }}
