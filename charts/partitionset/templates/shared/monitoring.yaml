{{- /* Written by `cargo xtask generate`; do not edit. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "partitionset.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "partitionset.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A pod that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "partitionset.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "partitionset.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "partitionset.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      scrapeTimeout: {{ .Values.serviceMonitor.scrapeTimeout }}
      # A series' `namespace` is that of the object it describes, so the job names the release.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: "{{ include "partitionset.job" . }}"}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $series := include "partitionset.series" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "partitionset.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: {{ include "partitionset.clusterName" . }}
      rules:
        - alert: QuintetControllerDown
          expr: absent(up{ {{- $series -}} } == 1)
          for: 5m
          # `absent` of a comparison has no labels of its own.
          labels: {severity: critical, job: "{{ include "partitionset.job" . }}"}
          annotations:
            summary: No pod of partitionset answers.
        {{- if .Values.leaderElection.enabled }}
        - alert: QuintetNoLeader
          expr: max by (job) (leader_election_master_status{ {{- $series -}} }) < 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No pod of partitionset leads, so nothing is reconciled. Its /readyz and log say why.
        {{- end }}
        - alert: QuintetReconcilesFailing
          expr: sum by (job, controller) (rate(controller_runtime_reconcile_errors_total{ {{- $series -}} }[20m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Reconciles of partitionset keep failing. Its log and the objects' Events say why.
        {{- with include "partitionset.alerts" . | trim }}
        {{- . | nindent 8 }}
        {{- end }}
{{- end }}
