{{- if and (include "channel.usesDisk" .) (not .Values.disk.existingClaim) }}
{{- $name := include "channel.claimName" . }}
{{- /* Without a cluster, as under `helm template`, even a list is empty. */}}
{{- $hasCluster := lookup "v1" "PersistentVolumeClaim" .Release.Namespace "" }}
{{- $live := lookup "v1" "PersistentVolumeClaim" .Release.Namespace $name }}
{{- $isFromHook := dig "metadata" "annotations" "helm.sh/hook" "" $live }}
{{- $size := include "channel.size" .Values.disk.size }}
{{- $liveSize := dig "spec" "resources" "requests" "storage" "0" $live }}
{{- if le (include "channel.bytes" $size | int64) (include "channel.bytes" $liveSize | int64) }}
{{- $size = $liveSize }}
{{- else if $isFromHook }}
{{- fail (printf `disk.size is %s, and the claim has %s. Grow it first: kubectl patch pvc %s --namespace %s --patch '{"spec":{"resources":{"requests":{"storage":"%s"}}}}'` $size $liveSize $name .Release.Namespace $size) }}
{{- end }}
{{- /* The broker makes the same check on the volume's real size. */}}
{{- $bytes := include "channel.bytes" $size | int64 }}
{{- $largest := div (sub $bytes (min 67108864 (div $bytes 2))) 2 }}
{{- if and .Values.disk.totalSize (not .Values.disk.drain) (gt (include "channel.bytes" .Values.disk.totalSize | int64) $largest) }}
{{- fail (printf "a claim of %s holds at most %dMi of events; leave disk.totalSize empty so that it follows from the volume, lower it, or raise disk.size" $size (div $largest 1048576)) }}
{{- end }}
{{- if and $hasCluster (not $live) (not .Values.disk.storageClass) }}
{{- include "channel.needDefaultStorageClass" . }}
{{- end }}
{{- if not $isFromHook }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "channel.metadata" . | nindent 2 }}
  annotations:
    # It holds accepted events, so it outlives the release.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    {{- if and $hasCluster (not $live) }}
    # A hook is in no revision, so a rollback never tries to shrink the claim. It is rendered only while there is no
    # claim, because Helm and Argo CD delete a hook before they make it.
    helm.sh/hook: pre-install,pre-upgrade
    {{- end }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.disk.storageClass }}
  storageClassName: {{ eq . "-" | ternary "" . | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote $size }}
{{- end }}
{{- end }}
