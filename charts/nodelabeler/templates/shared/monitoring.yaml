{{- /* Written by `cargo xtask generate`; do not edit. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "nodelabeler.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodelabeler.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A pod that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "nodelabeler.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodelabeler.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "nodelabeler.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      scrapeTimeout: {{ .Values.serviceMonitor.scrapeTimeout }}
      # A series' `namespace` is that of the object it describes, so the job names the release.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: "{{ include "nodelabeler.job" . }}"}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $series := include "nodelabeler.series" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nodelabeler.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: {{ include "nodelabeler.clusterName" . }}
      rules:
        - alert: QuintetControllerDown
          expr: absent(up{ {{- $series -}} } == 1)
          for: 5m
          # `absent` of a comparison has no labels of its own.
          labels: {severity: critical, job: "{{ include "nodelabeler.job" . }}"}
          annotations:
            summary: No pod of nodelabeler answers.
        {{- if .Values.leaderElection.enabled }}
        - alert: QuintetNoLeader
          expr: max by (job) (leader_election_master_status{ {{- $series -}} }) < 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No pod of nodelabeler leads, so nothing is reconciled. Its /readyz and log say why.
        {{- end }}
        - alert: QuintetReconcilesFailing
          expr: sum by (job, controller) (rate(controller_runtime_reconcile_errors_total{ {{- $series -}} }[20m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Reconciles of nodelabeler keep failing. Its log and the objects' Events say why.
        {{- with include "nodelabeler.alerts" . | trim }}
        {{- . | nindent 8 }}
        {{- end }}
{{- end }}
