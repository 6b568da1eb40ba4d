# Two pools. A Node joins one by its label:
#   kubectl label node NODE apps.openyurt.io/nodepool=factory
apiVersion: apps.openyurt.io/v1beta2
kind: NodePool
metadata:
  name: factory
  annotations:
    # Only a Node that has just registered gets this taint. An agent removes it once the Node is set up.
    quintet.internal/set-once-taints: example.com/starting
spec:
  type: Edge
  labels:
    example.com/site: factory
  annotations:
    example.com/contact: plant-operations
  taints:
    - {key: example.com/edge, value: factory, effect: NoSchedule}
    - {key: example.com/starting, effect: NoSchedule}
---
apiVersion: apps.openyurt.io/v1beta2
kind: NodePool
metadata:
  name: datacenter
  annotations:
    # A change reaches a tenth of the members at a time, out of a budget that this pool shares with no other.
    quintet.internal/rollout-batch: 10%
    quintet.internal/rollout-interval: 5m
spec:
  type: Cloud
  labels:
    example.com/site: datacenter
