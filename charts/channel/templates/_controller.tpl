{{- define "channel.ingressUrl" -}}
{{- $port := int .Values.ingress.service.port }}
{{- $host := printf "%s.%s.svc.%s" (include "channel.fullname" .) .Release.Namespace .Values.clusterDomain }}
{{- .Values.ingress.url | default (printf "http://%s%s" $host (eq $port 80 | ternary "" (printf ":%d" $port))) }}
{{- end }}

{{- /* Helm would print a large number with an exponent. */}}
{{- define "channel.size" -}}
{{- kindIs "string" . | ternary . (int64 .) }}
{{- end }}

{{- define "channel.threads" -}}
{{- $limit := .Values.resources | default dict | dig "limits" "cpu" 1 | toString }}
{{- $cores := divf (trimSuffix "m" $limit) (hasSuffix "m" $limit | ternary 1000 1) }}
{{- .Values.dataPlaneThreads | default (floor $cores | max 1 | min 255) }}
{{- end }}

{{- /* The Secrets to mount, by directory. */}}
{{- define "channel.secrets" -}}
{{- with include "channel.tlsSecret" . }}
tls: {{ quote . }}
{{- end }}
{{- if and (eq .Values.broker "pubsub") .Values.pubsub.controllerIdentity.secret }}
google: {{ quote .Values.pubsub.controllerIdentity.secret }}
{{- end }}
{{- if eq .Values.broker "nats" }}
{{- with .Values.nats }}
{{- range $name, $secret := dict "nats-auth" .auth.secret "nats-ca" .tls.caSecret "nats-client" .tls.clientSecret }}
{{- if $secret }}
{{ $name }}: {{ quote $secret }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "channel.validate" -}}
{{- if and .Values.pubsub.workloadIdentity.accounts (not .Values.pubsub.workloadIdentity.provider) }}
{{- fail "pubsub.workloadIdentity.accounts needs pubsub.workloadIdentity.provider" }}
{{- end }}
{{- include "channel.validateDisk" . }}
{{- include "channel.validateSecurity" . }}
{{- if and (eq .Values.broker "memory") (gt (int .Values.replicaCount) 1) }}
{{- fail "the memory broker allows one replica, as each would hold events of its own; for more, set broker to nats or pubsub" }}
{{- end }}
{{- if eq .Values.broker "nats" }}
{{- if not .Values.nats.url }}
{{- fail "the nats broker needs nats.url" }}
{{- end }}
{{- if contains "@" .Values.nats.url }}
{{- fail "nats.url would show its credentials in the Deployment; put them in the Secret that nats.auth names" }}
{{- end }}
{{- if ne (eq .Values.nats.auth.method "none") (empty .Values.nats.auth.secret) }}
{{- fail "set both nats.auth.method and nats.auth.secret, or neither" }}
{{- end }}
{{- end }}
{{- end }}

{{- define "channel.args" -}}
- --broker={{ .Values.broker }}
- --bind-subscriptions={{ .Values.bindSubscriptions }}
- --ingress-bind-address=:8082
- {{ print "--ingress-url=" (include "channel.ingressUrl" .) | quote }}
- --max-event-size={{ include "channel.size" .Values.ingress.maxEventSize }}
- --cluster-domain={{ .Values.clusterDomain }}
- --broker-check-interval={{ .Values.brokerCheckInterval }}
- --backlog-interval={{ .Values.backlogInterval }}
- --backlog-grace={{ .Values.backlogGrace }}
- --shed-after={{ .Values.shedAfter }}
- --data-plane-threads={{ include "channel.threads" . }}
- --inspect-socket=/run/quintet/inspect
- --allow-loopback-destinations={{ .Values.allowLoopbackDestinations }}
{{- with .Values.allowedDestinations }}
- {{ print "--allowed-destinations=" (join "," .) | quote }}
{{- end }}
{{- with .Values.busNamespaces }}
- {{ print "--bus-namespaces=" (join "," .) | quote }}
{{- end }}
{{- with .Values.defaultOptions }}
- {{ print "--default-options=" (toJson .) | quote }}
{{- end }}
{{- if eq .Values.broker "pubsub" }}
{{- include "channel.pubsubArgs" .Values.pubsub }}
{{- end }}
{{- include "channel.securityArgs" . }}
{{- include "channel.diskArgs" . }}
{{- if eq .Values.broker "memory" }}
- --memory-channel-size={{ include "channel.size" .Values.memory.channelSize }}
- --memory-total-size={{ include "channel.size" .Values.memory.totalSize }}
{{- end }}
{{- if eq .Values.broker "nats" }}
{{- with .Values.nats }}
- {{ print "--nats-url=" .url | quote }}
{{- with .domain }}
- {{ print "--nats-domain=" . | quote }}
{{- end }}
{{- with .inboxPrefix }}
- {{ print "--nats-inbox-prefix=" . | quote }}
{{- end }}
- --nats-stream-replicas={{ .stream.replicas }}
- --nats-stream-max-age={{ .stream.maxAge }}
- --nats-stream-max-size={{ include "channel.size" .stream.maxSize }}
{{- if eq .auth.method "credentials" }}
- --nats-credentials-file=/etc/channel/nats-auth/nats.creds
{{- else if eq .auth.method "nkey" }}
- --nats-nkey-file=/etc/channel/nats-auth/nkey
{{- else if eq .auth.method "token" }}
- --nats-token-file=/etc/channel/nats-auth/token
{{- else if eq .auth.method "password" }}
- --nats-username-file=/etc/channel/nats-auth/username
- --nats-password-file=/etc/channel/nats-auth/password
{{- end }}
{{- if .tls.caSecret }}
- --nats-ca-file=/etc/channel/nats-ca/ca.crt
{{- end }}
{{- if .tls.clientSecret }}
- --nats-certificate-file=/etc/channel/nats-client/tls.crt
- --nats-key-file=/etc/channel/nats-client/tls.key
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "channel.env" }}{{ end }}

{{- define "channel.volumes" -}}
{{- if include "channel.usesDisk" . }}
- name: events
  persistentVolumeClaim: {claimName: {{ include "channel.claimName" . | quote }}}
{{- end }}
- name: run
  emptyDir: {medium: Memory, sizeLimit: 1Mi}
{{- range $name, $secret := include "channel.secrets" . | fromYaml }}
- name: {{ $name }}
  secret: {secretName: {{ quote $secret }}}
{{- end }}
{{- end }}

{{- define "channel.volumeMounts" -}}
{{- if include "channel.usesDisk" . }}
- {name: events, mountPath: /var/lib/channel}
{{- end }}
- {name: run, mountPath: /run/quintet}
{{- range $name, $_ := include "channel.secrets" . | fromYaml }}
- {name: {{ $name }}, mountPath: /etc/channel/{{ $name }}, readOnly: true}
{{- end }}
{{- end }}

{{- define "channel.ports" -}}
- {name: ingress, containerPort: 8082}
{{- if include "channel.tlsSecret" . }}
- {name: ingress-tls, containerPort: 8443}
{{- end }}
{{- end }}

{{- define "channel.skippedCrds" -}}
{{- if not .Values.bindSubscriptions }}
- subscriptions.messaging.knative.dev
- eventpolicies.eventing.knative.dev
{{- end }}
{{- end }}

{{- /* What a counter has gained lately. A series can begin with its first count, which `increase` does not see. */}}
{{- define "channel.increase" -}}
increase({{ . }}[10m]) > 0 or ({{ . }} > 0 unless {{ . }} offset 10m)
{{- end }}

{{- define "channel.alerts" -}}
{{- $series := include "channel.series" . }}
- alert: QuintetChannelFillingUp
  expr: max by (job, namespace, channel, topic, holder) (channel_space_held_percent{ {{- $series -}} })
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: {{ "Topic {{ $labels.topic }} is {{ $value }} % full, and refuses events once full. {{ $labels.holder }} holds the space." | quote }}
- alert: QuintetChannelBrokerFillingUp
  expr: max by (job) (channel_broker_used_bytes{ {{- $series -}} } / channel_broker_limit_bytes{ {{- $series -}} }) > 0.5
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The broker is over half full, and every channel refuses events once it is full. channel_storage_used_bytes shows who holds the space.
{{- $discarded := printf "channel_events_discarded_total{%s}" $series }}
- alert: QuintetChannelHasNoSubscriber
  expr: sum by (job, namespace, channel, topic) ({{ include "channel.increase" $discarded }})
  labels: {severity: warning}
  annotations:
    summary: {{ "Topic {{ $labels.topic }} accepts events, but has no subscriber to keep them for." | quote }}
{{- $dropped := printf "channel_events_dropped_total{%s, reason!=\"discarded\"}" $series }}
{{- $backlog := printf "channel_backlog_events{%s}" $series }}
{{- $by := "by (job, namespace, channel, subscription, subscriber)" }}
- alert: QuintetChannelDroppingEvents
  expr: sum by (job, namespace, channel, subscription, subscriber, reason) ({{ include "channel.increase" $dropped }})
  labels: {severity: warning}
  annotations:
    summary: {{ "Events for {{ or $labels.subscriber $labels.subscription }} are being dropped as {{ $labels.reason }}. The log names each one." | quote }}
- alert: QuintetChannelDeadLettering
  expr: sum {{ $by }} (increase(channel_events_dead_lettered_total{ {{- $series -}} }[10m])) > 0
  labels: {severity: warning}
  annotations:
    summary: {{ "Events for {{ or $labels.subscriber $labels.subscription }} are going to its dead-letter sink." | quote }}
- alert: QuintetChannelEventsParked
  # The second half is for Pub/Sub, which does not count what it holds.
  expr: >-
    max {{ $by }} (channel_parked_events{ {{- $series -}} }) > 0
    or sum {{ $by }} ({{ include "channel.increase" (printf "channel_events_parked_total{%s}" $series) }})
  labels: {severity: warning}
  annotations:
    summary: {{ "Events for {{ or $labels.subscriber $labels.subscription }} are parked. channel inspect lists them, and redriveBefore sends them again." | quote }}
- alert: QuintetChannelParkedFillingUp
  expr: max {{ $by }} (channel_parked_bytes{ {{- $series -}} } / channel_parked_limit_bytes{ {{- $series -}} }) > 0.5
  labels: {severity: critical}
  annotations:
    summary: {{ "The parked events of {{ or $labels.subscriber $labels.subscription }} take over half their space. Once it is full, further ones fill the channel." | quote }}
- alert: QuintetChannelBacklogOld
  # The second half is for events that wait in the broker, as their subscriber is not ready or does not answer.
  expr: >-
    max {{ $by }} (channel_backlog_age_seconds{ {{- $series -}} }) > 900
    or (min {{ $by }} ({{ $backlog }} offset 15m) > 0 and min {{ $by }} (min_over_time({{ $backlog }}[15m])) > 0
    unless sum {{ $by }} (increase(channel_events_delivered_total{ {{- $series -}} }[15m])) > 0)
  labels: {severity: warning}
  annotations:
    summary: {{ "Events for {{ or $labels.subscriber $labels.subscription }} have waited for over 15 minutes. Its Ready and Delivering conditions say why." | quote }}
- alert: QuintetChannelRefusingEvents
  expr: sum by (job, code) (rate(channel_requests_refused_total{ {{- $series }},code=~"429|503"}[5m])) > 0
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: Producers are being turned away, because a channel is full (429) or the broker cannot be reached (503).
{{- include "channel.diskAlerts" . }}
{{- end }}

{{- define "channel.tolerations" }}{{ end }}
