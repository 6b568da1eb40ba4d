# Knative gathers these two roles by their labels, and so may use our kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "channel.clusterName" . }}-channelable
  labels:
    {{- include "channel.labels" . | nindent 4 }}
    duck.knative.dev/channelable: "true"
rules:
  - apiGroups: [messaging.cloud.google.com]
    resources: [channels, channels/status]
    verbs: [create, get, list, watch, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "channel.clusterName" . }}-addressable
  labels:
    {{- include "channel.labels" . | nindent 4 }}
    duck.knative.dev/addressable: "true"
    quintet.internal/own-kinds: "true"
rules:
  - apiGroups: [messaging.cloud.google.com]
    resources: [channels, channels/status]
    verbs: [get, list, watch]
  - apiGroups: [pubsub.cloud.google.com]
    resources: [topics, topics/status]
    verbs: [get, list, watch]
