{{- /* Not empty if the pod has the disk broker's volume. */}}
{{- define "channel.usesDisk" -}}
{{- if or (eq .Values.broker "disk") (.Values.disk).drain }}true{{ end }}
{{- end }}

{{- define "channel.claimName" -}}
{{- .Values.disk.existingClaim | default (include "channel.fullname" .) }}
{{- end }}

{{- /* The bytes of a quantity such as 10Gi, 1.5T or 500M. */}}
{{- define "channel.bytes" -}}
{{- $text := include "channel.size" . | nospace | trimSuffix "B" }}
{{- $unit := regexFind "[A-Za-z]*$" $text }}
{{- $factors := dict "k" 1e3 "K" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- mulf (trimSuffix $unit $text) (get $factors $unit | default 1) | int64 }}
{{- end }}

{{- /* Fails where a claim without a class would wait for ever. */}}
{{- define "channel.needDefaultStorageClass" -}}
{{- $names := list }}
{{- $hasDefault := false }}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- $names = append $names .metadata.name }}
{{- $marks := pick (.metadata.annotations | default dict) "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" }}
{{- $hasDefault = or $hasDefault (values $marks | has "true") }}
{{- end }}
{{- if not $hasDefault }}
{{- fail (printf "the disk broker needs a volume, and this cluster has no default StorageClass. Set disk.storageClass to a class (it has %s), or to - for a PersistentVolume without one; or set disk.existingClaim; or set broker to nats or pubsub; or to memory, which loses waiting events when the pod stops" (join ", " $names | default "none")) }}
{{- end }}
{{- end }}

{{- define "channel.validateDisk" -}}
{{- if and (.Values.disk).salvage (or (not (include "channel.usesDisk" .)) (gt (int .Values.replicaCount) 0)) }}
{{- fail "disk.salvage needs the disk broker's volume, and replicaCount=0, as the broker must be stopped" }}
{{- end }}
{{- if include "channel.usesDisk" . }}
{{- if and .Values.disk.drain (not (has .Values.broker (list "nats" "pubsub"))) }}
{{- fail "disk.drain needs broker nats or pubsub" }}
{{- end }}
{{- if and .Values.disk.drain (gt (int .Values.replicaCount) 1) }}
{{- fail "disk.drain allows one replica; add more once the disk is drained and disk.drain is off" }}
{{- end }}
{{- if gt (int .Values.replicaCount) 1 }}
{{- fail "the disk broker allows one replica, as one process owns its volume; for more, move to broker nats or pubsub as docs/channel-disk.md describes" }}
{{- end }}
{{- if and .Values.strategy (ne (get .Values.strategy "type") "Recreate") }}
{{- fail "the disk broker needs the strategy Recreate, as a new pod cannot start beside the old one; leave strategy empty" }}
{{- end }}
{{- end }}
{{- end }}

{{- define "channel.diskArgs" -}}
{{- if include "channel.usesDisk" . }}
- --disk-path=/var/lib/channel
- --disk-channel-size={{ include "channel.size" .Values.disk.channelSize }}
{{- with .Values.disk.totalSize }}
- --disk-total-size={{ include "channel.size" . }}
{{- end }}
- --disk-drain={{ .Values.disk.drain }}
{{- end }}
{{- end }}

{{- define "channel.diskAlerts" -}}
{{- if include "channel.usesDisk" . }}
- alert: QuintetChannelVolumeOnLostNode
  # The kube_* series come from kube-state-metrics. The pod on a dead Node stays Terminating, and keeps the volume.
  expr: >-
    max by (node) (kube_pod_info and on (namespace, pod)
    kube_pod_spec_volumes_persistentvolumeclaims_info{namespace={{ quote .Release.Namespace }},persistentvolumeclaim={{ include "channel.claimName" . | quote }}})
    and on (node) kube_node_status_condition{condition="Ready",status="unknown"} == 1
    unless on () up{ {{- include "channel.series" . -}} } == 1
  for: 2m
  labels: {severity: critical, job: {{ include "channel.job" . | quote }}}
  annotations:
    summary: {{ "The Node {{ $labels.node }} does not answer, and holds the volume of channel, so no events flow. Once it is off for certain, taint it with node.kubernetes.io/out-of-service=nodeshutdown:NoExecute." | quote }}
{{- end }}
{{- end }}
