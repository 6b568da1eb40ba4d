{{- define "eventing-subscription.channelNamespace" -}}
{{- .Values.channel.namespace | default .Release.Namespace }}
{{- end }}

{{- define "eventing-subscription.publisherName" -}}
{{- .Values.publisher.service.name | default (include "eventing-subscription.fullname" .) }}
{{- end }}

{{- define "eventing-subscription.validate" -}}
{{- include "eventing-subscription.validateSecurity" . }}
{{- if hasKey .Values.channel.spec "subscribers" }}
{{- fail "channel.spec must not have subscribers: Subscriptions fill them in" }}
{{- end }}
{{- end }}

{{- define "eventing-subscription.args" -}}
- --channel-namespace={{ include "eventing-subscription.channelNamespace" . }}
- --channel-api-version={{ .Values.channel.apiVersion }}
- --channel-kind={{ .Values.channel.kind }}
- {{ print "--channel-spec=" (toJson .Values.channel.spec) | quote }}
- --activate-all={{ .Values.activateAll }}
{{- with .Values.recoveryGrace }}
- {{ print "--recovery-grace=" . | quote }}
{{- end }}
{{- with .Values.delivery }}
{{- if not (kindIs "invalid" .retry) }}
- --delivery-retry={{ .retry }}
{{- end }}
- --delivery-backoff-policy={{ .backoffPolicy }}
- {{ print "--delivery-backoff-delay=" .backoffDelay | quote }}
{{- with .timeout }}
- {{ print "--delivery-timeout=" . | quote }}
{{- end }}
{{- with .deadLetterSink }}
- {{ print "--dead-letter-sink=" . | quote }}
{{- end }}
{{- with .whenFull }}
- --when-full={{ . }}
{{- end }}
{{- with .sinkHost }}
- {{ print "--sink-host=" . | quote }}
{{- end }}
{{- end }}
{{- if .Values.publisher.noContent }}
- --publish-no-content=true
{{- end }}
{{- with .Values.publisher.eventTypePrefix }}
- {{ print "--event-type-prefix=" . | quote }}
{{- end }}
- --publish-bind-address={{ .Values.publisher.enabled | ternary ":8082" "0" }}
{{- include "eventing-subscription.securityArgs" . }}
{{- end }}

{{- define "eventing-subscription.env" -}}
{{- end }}

{{- define "eventing-subscription.volumes" -}}
{{- with include "eventing-subscription.tlsSecret" . }}
- name: tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- end }}

{{- define "eventing-subscription.volumeMounts" -}}
{{- if include "eventing-subscription.tlsSecret" . }}
- {name: tls, mountPath: /etc/publisher/tls, readOnly: true}
{{- end }}
{{- end }}

{{- define "eventing-subscription.ports" -}}
{{- if .Values.publisher.enabled }}
- {name: publish, containerPort: 8082}
{{- end }}
{{- if include "eventing-subscription.tlsSecret" . }}
- {name: publish-tls, containerPort: 8443}
{{- end }}
{{- end }}

{{- define "eventing-subscription.skippedCrds" -}}
{{- end }}

{{- define "eventing-subscription.alerts" -}}
{{- $series := include "eventing-subscription.series" . }}
# A Subscription that is not activated has no Knative Subscription, and raises no alert.
- alert: EventSubscriptionNotReady
  expr: max without (instance, pod) (total_knative_subscriptions{ {{- $series }},ready="false"})
  for: 15m
  labels:
    severity: warning
  annotations:
    summary: {{ "Subscription {{ $labels.name }} is activated but receives no events; its conditions say why." | quote }}
- alert: EventPublishingFails
  expr: sum by (source_id, event_type) (rate(total_published_messages{ {{- $series }},status="failed"}[5m])) > 0
  for: 10m
  labels:
    severity: warning
  annotations:
    summary: {{ "Events of type {{ $labels.event_type }} from {{ $labels.source_id }} are being refused." | quote }}
{{- $ignored := printf "total_published_messages{%s,status=\"ignored\"}" $series }}
- alert: EventsHaveNoSubscriber
  # A series can begin with its first count, which `increase` does not see.
  expr: sum by (source_id, event_type) (increase({{ $ignored }}[10m]) > 0 or ({{ $ignored }} > 0 unless {{ $ignored }} offset 10m))
  labels:
    severity: warning
  annotations:
    summary: Events are published that no activated Subscription asks for, so they are not kept. The log names their source and type.
{{- end }}

{{- define "eventing-subscription.tolerations" }}{{ end }}
