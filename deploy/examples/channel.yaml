# A channel and one subscriber. The Subscription needs Knative Eventing, or the chart's bindSubscriptions.
# A producer in this namespace needs a token for the audience in the Channel's status.address.
apiVersion: messaging.cloud.google.com/v1beta1
kind: Channel
metadata:
  name: greetings
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: display
spec:
  channel:
    apiVersion: messaging.cloud.google.com/v1beta1
    kind: Channel
    name: greetings
  subscriber:
    uri: http://event-display.default
