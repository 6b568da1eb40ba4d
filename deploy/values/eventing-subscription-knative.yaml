# An event bus on Knative Eventing's generic Channel.
channel:
  apiVersion: messaging.knative.dev/v1
  kind: Channel
  # Without a template, Knative's ConfigMap default-ch-webhook picks the kind behind each Channel.
  # InMemoryChannel comes with Knative and stores nothing; in production name a durable kind, such as KafkaChannel.
  spec:
    channelTemplate:
      apiVersion: messaging.knative.dev/v1
      kind: InMemoryChannel
