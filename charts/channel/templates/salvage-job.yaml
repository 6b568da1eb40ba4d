{{- if (.Values.disk).salvage }}
{{- $security := .Values.podSecurityContext | default dict }}
{{- /* The same group as the Deployment's pod has. */}}
{{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- $security = merge (deepCopy $security) (dict "fsGroup" 65532) }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "channel.fullname" . }}-salvage
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "channel.labels" . | nindent 4 }}
spec:
  # A first try can find the broker still stopping.
  backoffLimit: 3
  template:
    # The pod has none of the release's labels, so that no Service selects it.
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      serviceAccountName: {{ include "channel.serviceAccountName" . | quote }}
      securityContext:
        {{- toYaml $security | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: salvage
          image: {{ include "channel.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [salvage, --disk-path=/var/lib/channel]
          securityContext:
            {{- toYaml .Values.containerSecurityContext | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: events, mountPath: /var/lib/channel}
      volumes:
        - name: events
          persistentVolumeClaim: {claimName: {{ include "channel.claimName" . | quote }}}
{{- end }}
