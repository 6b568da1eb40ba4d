# An event bus that needs no Knative. First install the channel chart with bindSubscriptions=true.
channel:
  apiVersion: messaging.cloud.google.com/v1beta1
  kind: Channel
