{{- /* Written by `cargo xtask generate`; do not edit. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "eventing-subscription.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "eventing-subscription.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A pod that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "eventing-subscription.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "eventing-subscription.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "eventing-subscription.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      scrapeTimeout: {{ .Values.serviceMonitor.scrapeTimeout }}
      # A series' `namespace` is that of the object it describes, so the job names the release.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: "{{ include "eventing-subscription.job" . }}"}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $series := include "eventing-subscription.series" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "eventing-subscription.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: {{ include "eventing-subscription.clusterName" . }}
      rules:
        - alert: QuintetControllerDown
          expr: absent(up{ {{- $series -}} } == 1)
          for: 5m
          # `absent` of a comparison has no labels of its own.
          labels: {severity: critical, job: "{{ include "eventing-subscription.job" . }}"}
          annotations:
            summary: No pod of eventing-subscription answers.
        {{- if .Values.leaderElection.enabled }}
        - alert: QuintetNoLeader
          expr: max by (job) (leader_election_master_status{ {{- $series -}} }) < 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No pod of eventing-subscription leads, so nothing is reconciled. Its /readyz and log say why.
        {{- end }}
        - alert: QuintetReconcilesFailing
          expr: sum by (job, controller) (rate(controller_runtime_reconcile_errors_total{ {{- $series -}} }[20m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Reconciles of eventing-subscription keep failing. Its log and the objects' Events say why.
        {{- with include "eventing-subscription.alerts" . | trim }}
        {{- . | nindent 8 }}
        {{- end }}
{{- end }}
