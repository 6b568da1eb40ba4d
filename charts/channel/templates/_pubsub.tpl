{{- /* Takes the values under `pubsub`. */}}
{{- define "channel.pubsubArgs" }}
{{- with .project }}
- {{ print "--project=" . | quote }}
{{- end }}
{{- with .emulatorHost }}
- {{ print "--pubsub-emulator-host=" . | quote }}
{{- end }}
{{- with .workloadIdentity.provider }}
- {{ print "--workload-identity-provider=" . | quote }}
{{- end }}
{{- range $namespace, $accounts := .workloadIdentity.accounts }}
{{- range $accounts }}
- {{ print "--allow-google-service-account=" $namespace "=" . | quote }}
{{- end }}
{{- end }}
{{- range $namespace, $projects := .controllerIdentity.projects }}
{{- range $projects }}
- {{ print "--allow-controller-identity=" $namespace "=" . | quote }}
{{- end }}
{{- end }}
{{- if .controllerIdentity.secret }}
- --controller-key-file=/etc/channel/google/key.json
{{- end }}
- --key-refresh-interval={{ .keyRefreshInterval }}
- --cleanup-timeout={{ .cleanupTimeout }}
- {{ print "--pubsub-endpoint=" .endpoints.pubsub | quote }}
- {{ print "--iam-endpoint=" .endpoints.iam | quote }}
- {{ print "--sts-endpoint=" .endpoints.sts | quote }}
- {{ print "--iam-credentials-endpoint=" .endpoints.iamCredentials | quote }}
{{- end }}
