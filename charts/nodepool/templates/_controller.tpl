{{- define "nodepool.validate" -}}
{{- end }}

{{- define "nodepool.args" -}}
- --enable-sync-nodepool-configurations={{ .Values.syncConfigurations }}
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
{{- if .drain }}
- --rollout-drain=true
{{- end }}
{{- end }}
{{- end }}

{{- /* The pod must outlast a pool's taint, or nothing could take it off again. Kubernetes uses the first toleration that matches,
so the pod still leaves a dead Node. NoSchedule is not tolerated in general, or it could be put back there. */}}
{{- define "nodepool.tolerations" -}}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {operator: Exists, effect: NoExecute}
- {key: quintet.internal/draining, operator: Exists, effect: NoSchedule}
{{- end }}

{{- /* The apiVersion under which the cluster serves MutatingAdmissionPolicy, if it does. */}}
{{- define "nodepool.mutatingPolicyVersion" -}}
{{- $served := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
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
- alert: QuintetNodePoolKeyContested
  expr: max by (job, key) (nodepool_contested_nodes{ {{- $series -}} }) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Another writer keeps changing a key that a NodePool sets. KeyContested Events name the Nodes.
{{- end }}
