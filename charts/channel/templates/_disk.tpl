{{- /* Not empty if the pod has the disk broker's volume. */}}
{{- define "channel.usesDisk" -}}
{{- if or (eq .Values.broker "disk") (.Values.disk).drain }}true{{ end }}
{{- end }}

{{- define "channel.validateDisk" -}}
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
- --disk-total-size={{ include "channel.size" .Values.disk.totalSize }}
- --disk-drain={{ .Values.disk.drain }}
{{- end }}
{{- end }}
