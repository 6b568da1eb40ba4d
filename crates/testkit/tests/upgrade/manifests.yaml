# What a release is given when its stored state is recorded.
apiVersion: v1
kind: Node
metadata:
  name: edge-1
  labels: {apps.openyurt.io/nodepool: factory, site: unassigned, zone: a}
---
apiVersion: apps.openyurt.io/v1beta2
kind: NodePool
metadata:
  name: factory
  annotations: {quintet.internal/set-once-taints: starting}
spec:
  type: Edge
  hostNetwork: true
  labels: {site: factory, line: assembly}
  annotations: {contact: plant-operations}
  taints:
    - {key: edge, value: factory, effect: NoSchedule}
    - {key: starting, effect: NoSchedule}
---
apiVersion: topology.kcp.io/v1alpha1
kind: PartitionSet
metadata: {name: zones}
spec:
  dimensions: [zone]
---
apiVersion: applicationconnector.kyma-project.io/v1alpha1
kind: EventActivation
metadata: {name: shop}
spec: {sourceId: shop}
---
apiVersion: eventing.kyma-project.io/v1alpha1
kind: Subscription
metadata: {name: billing}
spec:
  source_id: shop
  event_type: order.created
  event_type_version: v1
  endpoint: http://subscriber.example/bus
---
apiVersion: messaging.cloud.google.com/v1beta1
kind: Channel
metadata: {name: orders}
spec:
  subscribers:
    - {uid: first, subscriberUri: "http://subscriber.example/first"}
    - {uid: second, name: named, subscriberUri: "http://subscriber.example/second"}
---
apiVersion: pubsub.cloud.google.com/v1beta1
kind: Topic
metadata: {name: audit}
spec: {topic: audit}
---
apiVersion: pubsub.cloud.google.com/v1beta1
kind: PullSubscription
metadata: {name: audit}
spec:
  topic: audit
  mode: CloudEventsStructured
  sink: {uri: "http://subscriber.example/pull"}
