# What this release stored. Recorded from its binaries, as CONTRIBUTING.md says; do not edit.
objects:
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      contact: plant-operations
      nodelabeler.quintet.internal/quintet.nodelabeler: "{\"labels\":{\"retired\":\"yes\",\"team\":\"platform\"}}"
      nodepool.openyurt.io/previous-attributes: "{\"labels\":{\"line\":\"assembly\",\"site\":\"factory\"},\"annotations\":{\"contact\":\"plant-operations\"},\"taints\":[{\"key\":\"edge\",\"value\":\"factory\",\"effect\":\"NoSchedule\"},{\"key\":\"starting\",\"effect\":\"NoSchedule\"}]}"
      quintet.internal/nodepool-ledger: "{\"earlier\":{\"labels\":{\"site\":\"unassigned\"}},\"setOnce\":{\"pool\":\"factory\",\"keys\":[\"starting\"]},\"hostNetwork\":true}"
    creationTimestamp: "2026-12-26T10:47:31Z"
    labels:
      apps.openyurt.io/nodepool: factory
      line: assembly
      nodepool.openyurt.io/hostnetwork: "true"
      retired: "yes"
      site: factory
      team: platform
      zone: a
    name: edge-1
    uid: 98376527-1c25-4404-af5a-75f38d3844c2
  spec:
    taints:
    - effect: NoSchedule
      key: edge
      value: factory
  status:
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: apps.openyurt.io/v1beta2
  kind: NodePool
  metadata:
    annotations:
      quintet.internal/set-once-taints: starting
    creationTimestamp: "2026-12-26T10:47:31Z"
    generation: 1
    labels:
      nodepool.openyurt.io/type: edge
    name: factory
    uid: 0d835c86-1785-4d1b-9c05-c574706f3b1f
  spec:
    annotations:
      contact: plant-operations
    hostNetwork: true
    labels:
      line: assembly
      site: factory
    leaderElectionStrategy: random
    leaderReplicas: 1
    poolScopeMetadata:
    - group: ""
      resource: services
      version: v1
    - group: discovery.k8s.io
      resource: endpointslices
      version: v1
    taints:
    - effect: NoSchedule
      key: edge
      value: factory
    - effect: NoSchedule
      key: starting
    type: Edge
  status:
    nodes:
    - edge-1
    readyNodeNum: 0
    unreadyNodeNum: 1
- apiVersion: topology.kcp.io/v1alpha1
  kind: PartitionSet
  metadata:
    creationTimestamp: "2026-12-26T10:47:31Z"
    generation: 1
    name: zones
    uid: 44ed6fb7-1adc-47bf-9595-d4175fdbd727
  spec:
    dimensions:
    - zone
  status:
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: PartitionSetValid
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: PartitionsReady
    count: 1
    observedGeneration: 1
- apiVersion: topology.kcp.io/v1alpha1
  kind: Partition
  metadata:
    creationTimestamp: "2026-12-26T10:47:31Z"
    generation: 1
    name: zones-a-xk9gk
    ownerReferences:
    - apiVersion: topology.kcp.io/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: PartitionSet
      name: zones
      uid: 44ed6fb7-1adc-47bf-9595-d4175fdbd727
    uid: eb66adb4-d108-4dd8-bfb6-016a24902d5a
  spec:
    selector:
      matchLabels:
        zone: a
- apiVersion: applicationconnector.kyma-project.io/v1alpha1
  kind: EventActivation
  metadata:
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - eventactivation.finalizers.kyma-project.io
    generation: 1
    name: shop
    namespace: default
    uid: 8eec0f7e-dda7-4c54-a960-8e3692d2cede
  spec:
    sourceId: shop
- apiVersion: eventing.kyma-project.io/v1alpha1
  kind: Subscription
  metadata:
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - subscription.finalizers.kyma-project.io
    generation: 1
    name: billing
    namespace: default
    uid: 09c370c7-a37d-4ce2-bac7-d94aed0ee7e0
  spec:
    endpoint: http://subscriber.example/bus
    event_type: order.created
    event_type_version: v1
    source_id: shop
  status:
    conditions:
    - last_transition_time: "2026-12-26T10:47:31Z"
      message: ""
      reason: ""
      status: "True"
      type: events-activated
    - last_transition_time: "2026-12-26T10:47:32Z"
      message: ""
      reason: ""
      status: "True"
      type: kn-subscription-ready
    - last_transition_time: "2026-12-26T10:47:32Z"
      message: ""
      reason: ""
      status: "True"
      type: is-ready
    observedGeneration: 1
- apiVersion: messaging.knative.dev/v1
  kind: Subscription
  metadata:
    annotations:
      quintet.internal/event-type: order.created
      quintet.internal/event-type-version: v1
      quintet.internal/source-id: shop
      quintet.internal/subscription: default/billing
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - subscriptions.messaging.knative.dev
    generation: 1
    labels:
      kyma-event-type: order.created
      kyma-event-type-version: v1
      kyma-ns: default
      kyma-source-id: shop
      quintet.internal/managed-by: eventing-subscription
    name: billing--default
    namespace: quintet
    uid: ccff9c9b-2d4d-424c-9d67-2452fb3853fb
  spec:
    channel:
      apiVersion: messaging.cloud.google.com/v1beta1
      kind: Channel
      name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
    delivery:
      backoffDelay: PT1S
      backoffPolicy: exponential
      retry: 10
    subscriber:
      uri: http://subscriber.example/bus
  status:
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: AddedToChannel
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: ChannelReady
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: OIDCIdentityCreated
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: ReferencesResolved
    observedGeneration: 1
    physicalSubscription:
      subscriberUri: http://subscriber.example/bus
- apiVersion: messaging.cloud.google.com/v1alpha1
  kind: Channel
  metadata:
    annotations:
      messaging.knative.dev/subscribable: v1
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - channels.messaging.cloud.google.com
    generation: 1
    name: orders
    namespace: default
    uid: f6f327ed-4c61-4159-8e6c-5c69ad48aeec
  spec:
    subscribers:
    - subscriberUri: http://subscriber.example/first
      uid: first
    - name: named
      subscriberUri: http://subscriber.example/second
      uid: second
  status:
    address:
      url: http://ingress.example/default/orders
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: TopicReady
    observedGeneration: 1
    subscribableStatus:
      subscribers:
      - ready: "True"
        uid: first
      - ready: "True"
        uid: second
    subscribers:
    - ready: "True"
      uid: first
    - ready: "True"
      uid: second
    topicId: cre-chan-f6f327ed-4c61-4159-8e6c-5c69ad48aeec
- apiVersion: messaging.cloud.google.com/v1alpha1
  kind: Channel
  metadata:
    annotations:
      messaging.knative.dev/subscribable: v1
      quintet.internal/event-type: order.created
      quintet.internal/event-type-version: v1
      quintet.internal/source-id: shop
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - channels.messaging.cloud.google.com
    generation: 2
    labels:
      kyma-event-type: order.created
      kyma-event-type-version: v1
      kyma-source-id: shop
      quintet.internal/managed-by: eventing-subscription
    name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
    namespace: quintet
    uid: d2ddc07a-e6b6-47a5-88bb-31aff168365a
  spec:
    subscribers:
    - delivery:
        backoffDelay: PT1S
        backoffPolicy: exponential
        retry: 10
      generation: 1
      managedBy: quintet.internal/binder
      name: billing--default
      subscriberUri: http://subscriber.example/bus
      uid: ccff9c9b-2d4d-424c-9d67-2452fb3853fb
  status:
    address:
      url: http://ingress.example/quintet/kcd35muuivbu3kog7qwszpxdwf5myeqm6
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: TopicReady
    observedGeneration: 2
    subscribableStatus:
      subscribers:
      - observedGeneration: 1
        ready: "True"
        uid: ccff9c9b-2d4d-424c-9d67-2452fb3853fb
    subscribers:
    - observedGeneration: 1
      ready: "True"
      uid: ccff9c9b-2d4d-424c-9d67-2452fb3853fb
    topicId: cre-chan-d2ddc07a-e6b6-47a5-88bb-31aff168365a
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: Topic
  metadata:
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - topics.pubsub.cloud.google.com
    generation: 1
    name: audit
    namespace: default
    uid: 58d7ccf0-9652-4241-806b-16c66f1f93d0
  spec:
    topic: audit
  status:
    address:
      url: http://ingress.example/default/topics/audit
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: PublisherReady
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: TopicExists
    observedGeneration: 1
    topicId: audit
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: Topic
  metadata:
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - topics.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: orders
      events.cloud.google.com/controller-uid: f6f327ed-4c61-4159-8e6c-5c69ad48aeec
    name: cre-orders-chan
    namespace: default
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: orders
      uid: f6f327ed-4c61-4159-8e6c-5c69ad48aeec
    uid: 0120de38-ad29-4829-9532-86db84cfde0b
  spec:
    propagationPolicy: CreateDelete
    topic: cre-chan-f6f327ed-4c61-4159-8e6c-5c69ad48aeec
  status:
    address:
      url: http://ingress.example/default/topics/cre-orders-chan
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: PublisherReady
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: TopicExists
    observedGeneration: 1
    topicId: cre-chan-f6f327ed-4c61-4159-8e6c-5c69ad48aeec
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: Topic
  metadata:
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - topics.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      events.cloud.google.com/controller-uid: d2ddc07a-e6b6-47a5-88bb-31aff168365a
    name: cre-kcd35muuivbu3kog7qwszpxdwf5myeqm6-chan
    namespace: quintet
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      uid: d2ddc07a-e6b6-47a5-88bb-31aff168365a
    uid: a3dcfbef-b59f-4546-9035-aa88952e473a
  spec:
    propagationPolicy: CreateDelete
    topic: cre-chan-d2ddc07a-e6b6-47a5-88bb-31aff168365a
  status:
    address:
      url: http://ingress.example/quintet/topics/cre-kcd35muuivbu3kog7qwszpxdwf5myeqm6-chan
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: PublisherReady
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: TopicExists
    observedGeneration: 1
    topicId: cre-chan-d2ddc07a-e6b6-47a5-88bb-31aff168365a
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: PullSubscription
  metadata:
    creationTimestamp: "2026-12-26T10:47:31Z"
    finalizers:
    - pullsubscriptions.pubsub.cloud.google.com
    generation: 1
    name: audit
    namespace: default
    uid: 72d19bbb-73ec-4eab-81e7-e0bf3f99f510
  spec:
    mode: CloudEventsStructured
    sink:
      uri: http://subscriber.example/pull
    topic: audit
  status:
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Deployed
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: SinkProvided
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      status: "True"
      type: Subscribed
    - lastTransitionTime: "2026-12-26T10:47:31Z"
      message: there is none
      reason: TransformerNil
      severity: Info
      status: "False"
      type: TransformerProvided
    observedGeneration: 1
    sinkUri: http://subscriber.example/pull
    subscriptionId: cre-pull-72d19bbb-73ec-4eab-81e7-e0bf3f99f510
    topicId: audit
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: PullSubscription
  metadata:
    annotations:
      metrics-resource-group: channels.messaging.cloud.google.com
      metrics-resource-name: orders
    creationTimestamp: "2026-12-26T10:47:32Z"
    finalizers:
    - pullsubscriptions.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: orders
      events.cloud.google.com/channel-subscriber: cre-sub-first
      events.cloud.google.com/controller-uid: f6f327ed-4c61-4159-8e6c-5c69ad48aeec
    name: cre-sub-first
    namespace: default
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: orders
      uid: f6f327ed-4c61-4159-8e6c-5c69ad48aeec
    uid: 0a131cdc-c2fb-4432-af41-1395c88b6fb3
  spec:
    sink:
      uri: http://subscriber.example/first
    topic: cre-chan-f6f327ed-4c61-4159-8e6c-5c69ad48aeec
  status:
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Deployed
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: SinkProvided
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Subscribed
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      message: there is none
      reason: TransformerNil
      severity: Info
      status: "False"
      type: TransformerProvided
    observedGeneration: 1
    sinkUri: http://subscriber.example/first
    subscriptionId: cre-pull-0a131cdc-c2fb-4432-af41-1395c88b6fb3
    topicId: cre-chan-f6f327ed-4c61-4159-8e6c-5c69ad48aeec
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: PullSubscription
  metadata:
    annotations:
      metrics-resource-group: channels.messaging.cloud.google.com
      metrics-resource-name: orders
    creationTimestamp: "2026-12-26T10:47:32Z"
    finalizers:
    - pullsubscriptions.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: orders
      events.cloud.google.com/channel-subscriber: cre-sub-second
      events.cloud.google.com/controller-uid: f6f327ed-4c61-4159-8e6c-5c69ad48aeec
    name: cre-sub-second
    namespace: default
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: orders
      uid: f6f327ed-4c61-4159-8e6c-5c69ad48aeec
    uid: 70bafc63-6bbe-4a78-9949-020309953672
  spec:
    sink:
      uri: http://subscriber.example/second
    topic: cre-chan-f6f327ed-4c61-4159-8e6c-5c69ad48aeec
  status:
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Deployed
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: SinkProvided
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Subscribed
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      message: there is none
      reason: TransformerNil
      severity: Info
      status: "False"
      type: TransformerProvided
    observedGeneration: 1
    sinkUri: http://subscriber.example/second
    subscriptionId: cre-pull-70bafc63-6bbe-4a78-9949-020309953672
    topicId: cre-chan-f6f327ed-4c61-4159-8e6c-5c69ad48aeec
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: PullSubscription
  metadata:
    annotations:
      metrics-resource-group: channels.messaging.cloud.google.com
      metrics-resource-name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
    creationTimestamp: "2026-12-26T10:47:32Z"
    finalizers:
    - pullsubscriptions.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      events.cloud.google.com/channel-subscriber: cre-sub-ccff9c9b-2d4d-424c-9d67-2452fb3853fb
      events.cloud.google.com/controller-uid: d2ddc07a-e6b6-47a5-88bb-31aff168365a
    name: cre-sub-ccff9c9b-2d4d-424c-9d67-2452fb3853fb
    namespace: quintet
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      uid: d2ddc07a-e6b6-47a5-88bb-31aff168365a
    uid: 8ccacf93-a790-4e43-9536-9dc19d0c1531
  spec:
    delivery:
      backoffDelay: PT1S
      backoffPolicy: exponential
      retry: 10
    sink:
      uri: http://subscriber.example/bus
    topic: cre-chan-d2ddc07a-e6b6-47a5-88bb-31aff168365a
  status:
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Deployed
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: SinkProvided
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      status: "True"
      type: Subscribed
    - lastTransitionTime: "2026-12-26T10:47:32Z"
      message: there is none
      reason: TransformerNil
      severity: Info
      status: "False"
      type: TransformerProvided
    observedGeneration: 1
    sinkUri: http://subscriber.example/bus
    subscriptionId: cre-pull-8ccacf93-a790-4e43-9536-9dc19d0c1531
    topicId: cre-chan-d2ddc07a-e6b6-47a5-88bb-31aff168365a
streams:
- config:
    allow_direct: false
    allow_rollup_hdrs: false
    deny_delete: false
    deny_purge: false
    description: default/audit
    discard: new
    duplicate_window: 120000000000
    max_age: 2764800000000000
    max_bytes: 268435456
    max_consumers: -1
    max_msg_size: -1
    max_msgs: -1
    max_msgs_per_subject: -1
    mirror_direct: false
    name: quintet-57c532975f6b6b7b77bf3d9d
    num_replicas: 1
    retention: interest
    sealed: false
    storage: file
    subjects:
    - quintet.default.57c532975f6b6b7b77bf3d9d
  consumers:
  - ack_policy: explicit
    ack_wait: 30000000000
    deliver_policy: new
    durable_name: cre-pull-72d19bbb-73ec-4eab-81e7-e0bf3f99f510
    max_ack_pending: 100000
    max_deliver: -1
    max_waiting: 512
    name: cre-pull-72d19bbb-73ec-4eab-81e7-e0bf3f99f510
    num_replicas: 0
    replay_policy: instant
  messages:
  - subject: quintet.default.57c532975f6b6b7b77bf3d9d
    headers:
      ce-customer: Zo%C3%AB
      ce-datacontenttype: text/plain; charset=utf-8
      ce-id: binary
      ce-source: shop
      ce-specversion: "1.0"
      ce-time: "2020-01-31T09:30:00Z"
      ce-type: order.created
    payload: 12 €
  - subject: quintet.default.57c532975f6b6b7b77bf3d9d
    headers:
      Content-Type: application/cloudevents+json
    payload: "{\"specversion\":\"1.0\",\"id\":\"structured\",\"source\":\"shop\",\"type\":\"order.created\",\"data\":{ \"sum\": 1.10 }}"
- config:
    allow_direct: false
    allow_rollup_hdrs: false
    deny_delete: false
    deny_purge: false
    description: quintet/cre-chan-d2ddc07a-e6b6-47a5-88bb-31aff168365a
    discard: new
    duplicate_window: 120000000000
    max_age: 2764800000000000
    max_bytes: 268435456
    max_consumers: -1
    max_msg_size: -1
    max_msgs: -1
    max_msgs_per_subject: -1
    mirror_direct: false
    name: quintet-5973361a81922e127d0897ef
    num_replicas: 1
    retention: interest
    sealed: false
    storage: file
    subjects:
    - quintet.quintet.5973361a81922e127d0897ef
  consumers:
  - ack_policy: explicit
    ack_wait: 30000000000
    deliver_policy: new
    durable_name: cre-pull-8ccacf93-a790-4e43-9536-9dc19d0c1531
    max_ack_pending: 100000
    max_deliver: -1
    max_waiting: 512
    name: cre-pull-8ccacf93-a790-4e43-9536-9dc19d0c1531
    num_replicas: 0
    replay_policy: instant
  messages:
  - subject: quintet.quintet.5973361a81922e127d0897ef
    headers:
      ce-customer: Zo%C3%AB
      ce-datacontenttype: text/plain; charset=utf-8
      ce-id: binary
      ce-source: shop
      ce-specversion: "1.0"
      ce-time: "2020-01-31T09:30:00Z"
      ce-type: order.created
    payload: 12 €
  - subject: quintet.quintet.5973361a81922e127d0897ef
    headers:
      Content-Type: application/cloudevents+json
    payload: "{\"specversion\":\"1.0\",\"id\":\"structured\",\"source\":\"shop\",\"type\":\"order.created\",\"data\":{ \"sum\": 1.10 }}"
- config:
    allow_direct: false
    allow_rollup_hdrs: false
    deny_delete: false
    deny_purge: false
    description: default/cre-chan-f6f327ed-4c61-4159-8e6c-5c69ad48aeec
    discard: new
    duplicate_window: 120000000000
    max_age: 2764800000000000
    max_bytes: 268435456
    max_consumers: -1
    max_msg_size: -1
    max_msgs: -1
    max_msgs_per_subject: -1
    mirror_direct: false
    name: quintet-786958def50493823ff3885c
    num_replicas: 1
    retention: interest
    sealed: false
    storage: file
    subjects:
    - quintet.default.786958def50493823ff3885c
  consumers:
  - ack_policy: explicit
    ack_wait: 30000000000
    deliver_policy: new
    durable_name: cre-pull-0a131cdc-c2fb-4432-af41-1395c88b6fb3
    max_ack_pending: 100000
    max_deliver: -1
    max_waiting: 512
    name: cre-pull-0a131cdc-c2fb-4432-af41-1395c88b6fb3
    num_replicas: 0
    replay_policy: instant
  - ack_policy: explicit
    ack_wait: 30000000000
    deliver_policy: new
    durable_name: cre-pull-70bafc63-6bbe-4a78-9949-020309953672
    max_ack_pending: 100000
    max_deliver: -1
    max_waiting: 512
    name: cre-pull-70bafc63-6bbe-4a78-9949-020309953672
    num_replicas: 0
    replay_policy: instant
  messages:
  - subject: quintet.default.786958def50493823ff3885c
    headers:
      ce-customer: Zo%C3%AB
      ce-datacontenttype: text/plain; charset=utf-8
      ce-id: binary
      ce-source: shop
      ce-specversion: "1.0"
      ce-time: "2020-01-31T09:30:00Z"
      ce-type: order.created
    payload: 12 €
  - subject: quintet.default.786958def50493823ff3885c
    headers:
      Content-Type: application/cloudevents+json
    payload: "{\"specversion\":\"1.0\",\"id\":\"structured\",\"source\":\"shop\",\"type\":\"order.created\",\"data\":{ \"sum\": 1.10 }}"
deliveries:
- path: /bus
  headers:
    ce-customer: Zo%C3%AB
    ce-id: binary
    ce-source: shop
    ce-specversion: "1.0"
    ce-time: "2020-01-31T09:30:00Z"
    ce-type: order.created
    content-type: text/plain; charset=utf-8
  body: 12 €
- path: /bus
  headers:
    ce-id: structured
    ce-source: shop
    ce-specversion: "1.0"
    ce-type: order.created
    content-type: application/json
  body: "{ \"sum\": 1.10 }"
- path: /first
  headers:
    ce-customer: Zo%C3%AB
    ce-id: binary
    ce-source: shop
    ce-specversion: "1.0"
    ce-time: "2020-01-31T09:30:00Z"
    ce-type: order.created
    content-type: text/plain; charset=utf-8
  body: 12 €
- path: /first
  headers:
    ce-id: structured
    ce-source: shop
    ce-specversion: "1.0"
    ce-type: order.created
    content-type: application/json
  body: "{ \"sum\": 1.10 }"
- path: /pull
  headers:
    content-type: application/cloudevents+json
  body: "{\"customer\":\"Zoë\",\"data\":\"12 €\",\"datacontenttype\":\"text/plain; charset=utf-8\",\"id\":\"binary\",\"source\":\"shop\",\"specversion\":\"1.0\",\"time\":\"2020-01-31T09:30:00Z\",\"type\":\"order.created\"}"
- path: /pull
  headers:
    content-type: application/cloudevents+json
  body: "{\"specversion\":\"1.0\",\"id\":\"structured\",\"source\":\"shop\",\"type\":\"order.created\",\"data\":{ \"sum\": 1.10 }}"
- path: /second
  headers:
    ce-customer: Zo%C3%AB
    ce-id: binary
    ce-source: shop
    ce-specversion: "1.0"
    ce-time: "2020-01-31T09:30:00Z"
    ce-type: order.created
    content-type: text/plain; charset=utf-8
  body: 12 €
- path: /second
  headers:
    ce-id: structured
    ce-source: shop
    ce-specversion: "1.0"
    ce-type: order.created
    content-type: application/json
  body: "{ \"sum\": 1.10 }"
