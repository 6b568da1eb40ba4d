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
    creationTimestamp: "2026-12-31T07:44:54Z"
    labels:
      apps.openyurt.io/nodepool: factory
      line: assembly
      nodepool.openyurt.io/hostnetwork: "true"
      retired: "yes"
      site: factory
      team: platform
      zone: a
    name: edge-1
    uid: 72aecfc8-39b6-45ca-96b1-bd31835810fa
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
    creationTimestamp: "2026-12-31T07:44:54Z"
    generation: 1
    labels:
      nodepool.openyurt.io/type: edge
    name: factory
    uid: 223677ee-69ad-4830-b915-211a5166a8a8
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
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:55Z"
      message: 1 of 1 members are synced
      reason: Synced
      status: "True"
      type: Ready
    nodes:
    - edge-1
    observedGeneration: 1
    readyNodeNum: 0
    syncedNodeNum: 1
    unreadyNodeNum: 1
- apiVersion: topology.kcp.io/v1alpha1
  kind: PartitionSet
  metadata:
    creationTimestamp: "2026-12-31T07:44:54Z"
    generation: 1
    name: zones
    uid: 25018b27-b499-414f-8f40-a3bbba85983b
  spec:
    dimensions:
    - zone
  status:
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: PartitionSetValid
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: PartitionsReady
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: Ready
    count: 1
    observedGeneration: 1
- apiVersion: topology.kcp.io/v1alpha1
  kind: Partition
  metadata:
    creationTimestamp: "2026-12-31T07:44:54Z"
    generation: 1
    name: zones-a-xk9gk
    ownerReferences:
    - apiVersion: topology.kcp.io/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: PartitionSet
      name: zones
      uid: 25018b27-b499-414f-8f40-a3bbba85983b
    uid: 9228ffe5-2134-4e1f-81e7-b555ff3e2fbc
  spec:
    selector:
      matchLabels:
        zone: a
- apiVersion: applicationconnector.kyma-project.io/v1alpha1
  kind: EventActivation
  metadata:
    creationTimestamp: "2026-12-31T07:44:54Z"
    finalizers:
    - eventactivation.finalizers.kyma-project.io
    generation: 1
    name: shop
    namespace: default
    uid: ed0af549-ac85-43b9-b4fa-c39ef752230f
  spec:
    sourceId: shop
- apiVersion: eventing.kyma-project.io/v1alpha1
  kind: Subscription
  metadata:
    annotations:
      quintet.internal/uid: fac36f8e-b995-48c3-b141-6d0d262beeb3
    creationTimestamp: "2026-12-31T07:44:54Z"
    finalizers:
    - subscription.finalizers.kyma-project.io
    generation: 1
    name: billing
    namespace: default
    uid: fac36f8e-b995-48c3-b141-6d0d262beeb3
  spec:
    endpoint: http://subscriber.example/bus
    event_type: order.created
    event_type_version: v1
    source_id: shop
  status:
    conditions:
    - last_transition_time: "2026-12-31T07:44:56Z"
      message: ""
      reason: ""
      status: "True"
      type: events-activated
    - last_transition_time: "2026-12-31T07:44:56Z"
      message: ""
      reason: ""
      status: "True"
      type: kn-subscription-ready
    - last_transition_time: "2026-12-31T07:44:56Z"
      message: ""
      reason: ""
      status: "True"
      type: is-ready
    - last_transition_time: "2026-12-31T07:44:56Z"
      message: ""
      reason: ""
      status: "True"
      type: Delivering
    observedGeneration: 1
- apiVersion: messaging.knative.dev/v1
  kind: Subscription
  metadata:
    annotations:
      quintet.internal/event-type: order.created
      quintet.internal/event-type-version: v1
      quintet.internal/options: "{\"whenFull\":\"Shed\"}"
      quintet.internal/source-id: shop
      quintet.internal/subscription: default/billing
    creationTimestamp: "2026-12-31T07:44:56Z"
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
    uid: c155265a-f66c-476f-a45d-1c7f081b85b9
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
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: AddedToChannel
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: ChannelReady
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: OIDCIdentityCreated
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:56Z"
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
      quintet.internal/backlogs: "{\"channel\":\"687a0aa9-5b86-4271-9db0-59160e66bbbe\",\"subscribers\":{\"first\":{\"id\":\"496e8ebf-15d9-4691-a5b0-21c1ee839d6d\"},\"second\":{\"id\":\"1286814c-f43f-4b02-998c-c806836f1336\",\"name\":\"named\"}}}"
      quintet.internal/broker-id: default/orders/687a0aa9-5b86-4271-9db0-59160e66bbbe
    creationTimestamp: "2026-12-31T07:44:54Z"
    finalizers:
    - channels.messaging.cloud.google.com
    generation: 1
    name: orders
    namespace: default
    uid: 687a0aa9-5b86-4271-9db0-59160e66bbbe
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
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: TopicReady
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      message: "subscriber named: there is no such Subscription; if the subscriber fails and the channel fills up, its events are shed"
      reason: SubscriptionMissing
      severity: Info
      status: "False"
      type: WellConfigured
    observedGeneration: 1
    subscribableStatus:
      subscribers:
      - ready: "True"
        uid: first
      - ready: "True"
        uid: second
        wellConfigured:
          message: "subscriber named: there is no such Subscription; if the subscriber fails and the channel fills up, its events are shed"
          reason: SubscriptionMissing
          status: "False"
    subscribers:
    - ready: "True"
      uid: first
    - ready: "True"
      uid: second
      wellConfigured:
        message: "subscriber named: there is no such Subscription; if the subscriber fails and the channel fills up, its events are shed"
        reason: SubscriptionMissing
        status: "False"
    topicId: cre-chan-687a0aa9-5b86-4271-9db0-59160e66bbbe
- apiVersion: messaging.cloud.google.com/v1alpha1
  kind: Channel
  metadata:
    annotations:
      messaging.knative.dev/subscribable: v1
      quintet.internal/backlogs: "{\"channel\":\"2eeae086-f90e-4e34-a7a6-ac9a0e862517\",\"subscribers\":{\"c155265a-f66c-476f-a45d-1c7f081b85b9\":{\"id\":\"555d2083-ec4c-4d05-b850-0ef10bfe2017\",\"name\":\"billing--default\"}}}"
      quintet.internal/broker-id: quintet/kcd35muuivbu3kog7qwszpxdwf5myeqm6/2eeae086-f90e-4e34-a7a6-ac9a0e862517
      quintet.internal/event-type: order.created
      quintet.internal/event-type-version: v1
      quintet.internal/source-id: shop
    creationTimestamp: "2026-12-31T07:44:56Z"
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
    uid: 2eeae086-f90e-4e34-a7a6-ac9a0e862517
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
      uid: c155265a-f66c-476f-a45d-1c7f081b85b9
  status:
    address:
      url: http://ingress.example/quintet/kcd35muuivbu3kog7qwszpxdwf5myeqm6
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: TopicReady
    observedGeneration: 2
    subscribableStatus:
      subscribers:
      - observedGeneration: 1
        options:
          whenFull: Shed
        ready: "True"
        uid: c155265a-f66c-476f-a45d-1c7f081b85b9
    subscribers:
    - observedGeneration: 1
      options:
        whenFull: Shed
      ready: "True"
      uid: c155265a-f66c-476f-a45d-1c7f081b85b9
    topicId: cre-chan-2eeae086-f90e-4e34-a7a6-ac9a0e862517
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: Topic
  metadata:
    annotations:
      quintet.internal/broker-id: default/audit/3f38da75-1b23-4b3a-bffa-84e5875127bc
    creationTimestamp: "2026-12-31T07:44:54Z"
    finalizers:
    - topics.pubsub.cloud.google.com
    generation: 1
    name: audit
    namespace: default
    uid: 3f38da75-1b23-4b3a-bffa-84e5875127bc
  spec:
    topic: audit
  status:
    address:
      url: http://ingress.example/default/topics/audit
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: PublisherReady
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: TopicExists
    observedGeneration: 1
    topicId: audit
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: Topic
  metadata:
    creationTimestamp: "2026-12-31T07:44:56Z"
    finalizers:
    - topics.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: orders
      events.cloud.google.com/controller-uid: 687a0aa9-5b86-4271-9db0-59160e66bbbe
    name: cre-orders-chan
    namespace: default
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: orders
      uid: 687a0aa9-5b86-4271-9db0-59160e66bbbe
    uid: e60cba50-6b0f-4bd5-ab90-931a8c1f4a32
  spec:
    propagationPolicy: CreateDelete
    topic: cre-chan-687a0aa9-5b86-4271-9db0-59160e66bbbe
  status:
    address:
      url: http://ingress.example/default/topics/cre-orders-chan
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: PublisherReady
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: TopicExists
    observedGeneration: 1
    topicId: cre-chan-687a0aa9-5b86-4271-9db0-59160e66bbbe
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: Topic
  metadata:
    creationTimestamp: "2026-12-31T07:44:56Z"
    finalizers:
    - topics.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      events.cloud.google.com/controller-uid: 2eeae086-f90e-4e34-a7a6-ac9a0e862517
    name: cre-kcd35muuivbu3kog7qwszpxdwf5myeqm6-chan
    namespace: quintet
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      uid: 2eeae086-f90e-4e34-a7a6-ac9a0e862517
    uid: 8bcb8fac-5169-4450-85e7-894dee40dfea
  spec:
    propagationPolicy: CreateDelete
    topic: cre-chan-2eeae086-f90e-4e34-a7a6-ac9a0e862517
  status:
    address:
      url: http://ingress.example/quintet/topics/cre-kcd35muuivbu3kog7qwszpxdwf5myeqm6-chan
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Addressable
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: PublisherReady
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: TopicExists
    observedGeneration: 1
    topicId: cre-chan-2eeae086-f90e-4e34-a7a6-ac9a0e862517
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: PullSubscription
  metadata:
    annotations:
      quintet.internal/broker-id: default/audit/40d4764c-f46b-41c1-ada5-418e3c313f0f
    creationTimestamp: "2026-12-31T07:44:54Z"
    finalizers:
    - pullsubscriptions.pubsub.cloud.google.com
    generation: 1
    name: audit
    namespace: default
    uid: 40d4764c-f46b-41c1-ada5-418e3c313f0f
  spec:
    mode: CloudEventsStructured
    sink:
      uri: http://subscriber.example/pull
    topic: audit
  status:
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: Deployed
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: SinkProvided
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      status: "True"
      type: Subscribed
    - lastTransitionTime: "2026-12-31T07:44:54Z"
      message: there is none
      reason: TransformerNil
      severity: Info
      status: "False"
      type: TransformerProvided
    observedGeneration: 1
    sinkUri: http://subscriber.example/pull
    subscriptionId: cre-pull-40d4764c-f46b-41c1-ada5-418e3c313f0f
    topicId: audit
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: PullSubscription
  metadata:
    annotations:
      metrics-resource-group: channels.messaging.cloud.google.com
      metrics-resource-name: orders
    creationTimestamp: "2026-12-31T07:44:56Z"
    finalizers:
    - pullsubscriptions.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: orders
      events.cloud.google.com/channel-subscriber: cre-sub-first
      events.cloud.google.com/controller-uid: 687a0aa9-5b86-4271-9db0-59160e66bbbe
    name: cre-sub-first
    namespace: default
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: orders
      uid: 687a0aa9-5b86-4271-9db0-59160e66bbbe
    uid: 496e8ebf-15d9-4691-a5b0-21c1ee839d6d
  spec:
    sink:
      uri: http://subscriber.example/first
    topic: cre-chan-687a0aa9-5b86-4271-9db0-59160e66bbbe
  status:
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Deployed
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: SinkProvided
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Subscribed
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      message: there is none
      reason: TransformerNil
      severity: Info
      status: "False"
      type: TransformerProvided
    observedGeneration: 1
    sinkUri: http://subscriber.example/first
    subscriptionId: cre-pull-496e8ebf-15d9-4691-a5b0-21c1ee839d6d
    topicId: cre-chan-687a0aa9-5b86-4271-9db0-59160e66bbbe
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: PullSubscription
  metadata:
    annotations:
      metrics-resource-group: channels.messaging.cloud.google.com
      metrics-resource-name: orders
      quintet.internal/abandoned: "true"
      quintet.internal/subscriber: named
    creationTimestamp: "2026-12-31T07:44:56Z"
    finalizers:
    - pullsubscriptions.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: orders
      events.cloud.google.com/channel-subscriber: cre-sub-second
      events.cloud.google.com/controller-uid: 687a0aa9-5b86-4271-9db0-59160e66bbbe
    name: cre-sub-second
    namespace: default
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: orders
      uid: 687a0aa9-5b86-4271-9db0-59160e66bbbe
    uid: 1286814c-f43f-4b02-998c-c806836f1336
  spec:
    sink:
      uri: http://subscriber.example/second
    topic: cre-chan-687a0aa9-5b86-4271-9db0-59160e66bbbe
  status:
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Deployed
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: SinkProvided
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Subscribed
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      message: there is none
      reason: TransformerNil
      severity: Info
      status: "False"
      type: TransformerProvided
    observedGeneration: 1
    sinkUri: http://subscriber.example/second
    subscriptionId: cre-pull-1286814c-f43f-4b02-998c-c806836f1336
    topicId: cre-chan-687a0aa9-5b86-4271-9db0-59160e66bbbe
- apiVersion: pubsub.cloud.google.com/v1alpha1
  kind: PullSubscription
  metadata:
    annotations:
      metrics-resource-group: channels.messaging.cloud.google.com
      metrics-resource-name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      quintet.internal/options: "{\"whenFull\":\"Shed\"}"
      quintet.internal/subscriber: billing--default
    creationTimestamp: "2026-12-31T07:44:56Z"
    finalizers:
    - pullsubscriptions.pubsub.cloud.google.com
    generation: 1
    labels:
      events.cloud.google.com/channel: cloud-run-events-channel-controller
      events.cloud.google.com/channel-name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      events.cloud.google.com/channel-subscriber: cre-sub-c155265a-f66c-476f-a45d-1c7f081b85b9
      events.cloud.google.com/controller-uid: 2eeae086-f90e-4e34-a7a6-ac9a0e862517
    name: cre-sub-c155265a-f66c-476f-a45d-1c7f081b85b9
    namespace: quintet
    ownerReferences:
    - apiVersion: messaging.cloud.google.com/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Channel
      name: kcd35muuivbu3kog7qwszpxdwf5myeqm6
      uid: 2eeae086-f90e-4e34-a7a6-ac9a0e862517
    uid: 555d2083-ec4c-4d05-b850-0ef10bfe2017
  spec:
    delivery:
      backoffDelay: PT1S
      backoffPolicy: exponential
      retry: 10
    options:
      whenFull: Shed
    sink:
      uri: http://subscriber.example/bus
    topic: cre-chan-2eeae086-f90e-4e34-a7a6-ac9a0e862517
  status:
    broker: nats
    conditions:
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      severity: Info
      status: "True"
      type: Delivering
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Deployed
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: SinkProvided
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      status: "True"
      type: Subscribed
    - lastTransitionTime: "2026-12-31T07:44:56Z"
      message: there is none
      reason: TransformerNil
      severity: Info
      status: "False"
      type: TransformerProvided
    observedGeneration: 1
    sinkUri: http://subscriber.example/bus
    subscriptionId: cre-pull-555d2083-ec4c-4d05-b850-0ef10bfe2017
    topicId: cre-chan-2eeae086-f90e-4e34-a7a6-ac9a0e862517
streams:
- config:
    allow_direct: false
    allow_rollup_hdrs: false
    deny_delete: false
    deny_purge: false
    description: default/cre-chan-687a0aa9-5b86-4271-9db0-59160e66bbbe
    discard: new
    duplicate_window: 120000000000
    max_age: 2764800000000000
    max_bytes: -1
    max_consumers: -1
    max_msg_size: -1
    max_msgs: -1
    max_msgs_per_subject: -1
    mirror_direct: false
    name: quintet-4d7b6619e30a4858e4989c44
    num_replicas: 1
    retention: interest
    sealed: false
    storage: file
    subjects:
    - quintet.default.4d7b6619e30a4858e4989c44
  consumers:
  - ack_policy: explicit
    ack_wait: 30000000000
    deliver_policy: new
    durable_name: cre-pull-1286814c-f43f-4b02-998c-c806836f1336
    max_ack_pending: -1
    max_deliver: -1
    max_waiting: 512
    name: cre-pull-1286814c-f43f-4b02-998c-c806836f1336
    num_replicas: 0
    replay_policy: instant
  - ack_policy: explicit
    ack_wait: 30000000000
    deliver_policy: new
    durable_name: cre-pull-496e8ebf-15d9-4691-a5b0-21c1ee839d6d
    max_ack_pending: -1
    max_deliver: -1
    max_waiting: 512
    name: cre-pull-496e8ebf-15d9-4691-a5b0-21c1ee839d6d
    num_replicas: 0
    replay_policy: instant
  messages:
  - subject: quintet.default.4d7b6619e30a4858e4989c44
    headers:
      ce-customer: Zo%C3%AB
      ce-datacontenttype: text/plain; charset=utf-8
      ce-id: binary
      ce-source: shop
      ce-specversion: "1.0"
      ce-time: "2020-01-31T09:30:00Z"
      ce-type: order.created
    payload: 12 €
  - subject: quintet.default.4d7b6619e30a4858e4989c44
    headers:
      Content-Type: application/cloudevents+json
    payload: "{\"specversion\":\"1.0\",\"id\":\"structured\",\"source\":\"shop\",\"type\":\"order.created\",\"data\":{ \"sum\": 1.10 }}"
- config:
    allow_direct: false
    allow_rollup_hdrs: false
    deny_delete: false
    deny_purge: false
    description: default/audit
    discard: new
    duplicate_window: 120000000000
    max_age: 2764800000000000
    max_bytes: -1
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
    durable_name: cre-pull-40d4764c-f46b-41c1-ada5-418e3c313f0f
    max_ack_pending: -1
    max_deliver: -1
    max_waiting: 512
    name: cre-pull-40d4764c-f46b-41c1-ada5-418e3c313f0f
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
    description: quintet/cre-chan-2eeae086-f90e-4e34-a7a6-ac9a0e862517
    discard: new
    duplicate_window: 120000000000
    max_age: 2764800000000000
    max_bytes: -1
    max_consumers: -1
    max_msg_size: -1
    max_msgs: -1
    max_msgs_per_subject: -1
    mirror_direct: false
    name: quintet-d0eb7dc5ef06f63d50afe8c6
    num_replicas: 1
    retention: interest
    sealed: false
    storage: file
    subjects:
    - quintet.quintet.d0eb7dc5ef06f63d50afe8c6
  consumers:
  - ack_policy: explicit
    ack_wait: 30000000000
    deliver_policy: new
    durable_name: cre-pull-555d2083-ec4c-4d05-b850-0ef10bfe2017
    max_ack_pending: -1
    max_deliver: -1
    max_waiting: 512
    name: cre-pull-555d2083-ec4c-4d05-b850-0ef10bfe2017
    num_replicas: 0
    replay_policy: instant
  messages:
  - subject: quintet.quintet.d0eb7dc5ef06f63d50afe8c6
    headers:
      ce-customer: Zo%C3%AB
      ce-datacontenttype: text/plain; charset=utf-8
      ce-id: binary
      ce-source: shop
      ce-specversion: "1.0"
      ce-time: "2020-01-31T09:30:00Z"
      ce-type: order.created
    payload: 12 €
  - subject: quintet.quintet.d0eb7dc5ef06f63d50afe8c6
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
