# An event bus on Knative Eventing's generic Channel.
channel:
  apiVersion: messaging.knative.dev/v1
  kind: Channel
  # Install the channel chart too, which keeps the events. Another durable kind, such as KafkaChannel, can stand here.
  # Without a template, Knative picks its default kind, and InMemoryChannel loses events when its pod stops.
  spec:
    channelTemplate:
      apiVersion: messaging.cloud.google.com/v1beta1
      kind: Channel
