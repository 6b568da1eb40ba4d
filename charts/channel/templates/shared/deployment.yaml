{{- /* Written by `cargo xtask generate`; do not edit. */}}
{{- include "channel.validate" . }}
{{- if and (gt (int .Values.replicaCount) 1) (not .Values.leaderElection.enabled) }}
{{- fail "replicaCount above 1 needs leaderElection.enabled: without it every replica would write" }}
{{- end }}
{{- $ports := include "channel.ports" . | trim }}
{{- $hasClaim := include "channel.volumes" . | contains "persistentVolumeClaim:" }}
{{- $security := .Values.podSecurityContext | default dict }}
{{- /* The image's user must be able to write to the volume. OpenShift assigns a group itself, and refuses others. */}}
{{- if and $hasClaim (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
{{- $security = merge (deepCopy $security) (dict "fsGroup" 65532) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "channel.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if .Values.strategy }}
    {{- toYaml .Values.strategy | nindent 4 }}
    {{- else if $hasClaim }}
    # A new pod cannot use the volume until the old one has gone.
    type: Recreate
    {{- else if .Values.leaderElection.enabled }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # Without a Lease, only this keeps an old and a new pod from writing at once.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "channel.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "channel.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "channel.serviceAccountName" . | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml $security | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with concat (.Values.tolerations | default list) (include "channel.tolerations" . | fromYamlArray) }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if and (include "channel.tolerations" . | trim) (not .Values.affinity) }}
      # The pod tolerates the taints of a dead or cordoned Node too. This keeps a replacement off the Node that it left.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "channel.selectorLabels" . | nindent 20 }}
      {{- end }}
      containers:
        - name: channel
          image: {{ include "channel.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8080
            {{- with .Values.leaderElection }}
            {{- if .enabled }}
            - --leader-elect
            - --leader-election-id={{ include "channel.fullname" $ }}
            - --leader-election-lease-duration={{ .leaseDuration }}
            - --leader-election-renew-deadline={{ .renewDeadline }}
            - --leader-election-retry-period={{ .retryPeriod }}
            {{- end }}
            {{- end }}
            - --concurrent={{ .Values.reconcile.concurrent }}
            - --reconcile-timeout={{ .Values.reconcile.timeout }}
            - --min-retry-delay={{ .Values.reconcile.minRetryDelay }}
            - --max-retry-delay={{ .Values.reconcile.maxRetryDelay }}
            - --graceful-shutdown-timeout={{ sub .Values.terminationGracePeriodSeconds 8 }}s
            - {{ print "--log-level=" .Values.log.level | quote }}
            - --log-format={{ .Values.log.format }}
            {{- with include "channel.args" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- with .Values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- with .Values.tracing.endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ quote . }}
            {{- end }}
            {{- with include "channel.env" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
            {{- with $ports }}
            {{- . | nindent 12 }}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          {{- if $ports }}
          # Requests keep arriving until every node has taken the pod out of its Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          securityContext:
            {{- toYaml .Values.containerSecurityContext | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- with include "channel.volumeMounts" . | trim }}
          volumeMounts:
            {{- . | nindent 12 }}
          {{- end }}
      {{- with include "channel.volumes" . | trim }}
      volumes:
        {{- . | nindent 8 }}
      {{- end }}
