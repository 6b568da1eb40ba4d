{{- if and (include "channel.usesDisk" .) (not .Values.disk.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "channel.metadata" . | nindent 2 }}
  # It holds accepted events, so it outlives the release.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.disk.storageClass }}
  storageClassName: {{ eq . "-" | ternary "" . | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ include "channel.size" .Values.disk.size | quote }}
{{- end }}
