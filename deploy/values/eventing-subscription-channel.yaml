# An event bus that needs no Knative. First install the channel chart with channel-disk.yaml and its binder.
channel:
  apiVersion: messaging.cloud.google.com/v1beta1
  kind: Channel
