# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pullsubscriptions.pubsub.cloud.google.com
spec:
  group: pubsub.cloud.google.com
  names:
    categories:
    - all
    - knative
    - pubsub
    kind: PullSubscription
    plural: pullsubscriptions
    singular: pullsubscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A PullSubscription keeps a subscription on the broker, and delivers its events
          to a sink.
        properties:
          spec:
            description: Which topic to read, and where to send its events.
            properties:
              ackDeadline:
                description: "How soon an event is redelivered after its replica has died: up to 10m. The default is 30s."
                type: string
              adapterType:
                description: Accepted for compatibility; it has no effect.
                type: string
              addressables:
                description: The Addressables of its own namespace whose published addresses its URLs may be.
                items:
                  description: Names an object.
                  properties:
                    address:
                      description: Which of the object's `status.addresses` to use.
                      type: string
                    apiVersion:
                      description: The object's API group and version.
                      type: string
                    group:
                      description: The object's API group, in place of `apiVersion`.
                      type: string
                    kind:
                      description: The object's kind.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if it is not that of the object that refers to it.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 4
                type: array
              ceOverrides:
                description: Changes to the events that the sink gets.
                properties:
                  extensions:
                    description: Extension attributes to set, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              delivery:
                description: What to do when a delivery fails.
                properties:
                  backoffDelay:
                    description: The wait before the first retry. The default is one second.
                    type: string
                  backoffPolicy:
                    description: "How the wait between retries grows: exponential, which is the default, or linear."
                    enum:
                    - exponential
                    - linear
                    type: string
                  deadLetterSink:
                    description: Receives the events that cannot be delivered.
                    properties:
                      CACerts:
                        description: Certificate authorities to trust besides the system's, in PEM.
                        type: string
                      audience:
                        description: >-
                          The audience of the token to send. It needs authentication to be on, and a
                          Subscription.
                        type: string
                      ref:
                        description: A Service, or any object with `status.address`.
                        properties:
                          address:
                            description: Which of the object's `status.addresses` to use.
                            type: string
                          apiVersion:
                            description: The object's API group and version.
                            type: string
                          group:
                            description: The object's API group, in place of `apiVersion`.
                            type: string
                          kind:
                            description: The object's kind.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          namespace:
                            description: The object's namespace, if it is not that of the object that refers to it.
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      uri:
                        description: An http or https URL; with `ref`, a relative one.
                        type: string
                    type: object
                  format:
                    description: "How events are sent: binary, which is the default, or json."
                    enum:
                    - binary
                    - json
                    type: string
                  retry:
                    description: "How often to retry. Without it: until retention ends, or not at all if there is a dead-letter sink."
                    format: int32
                    minimum: 0.0
                    type: integer
                  retryAfterMax:
                    description: >-
                      The longest Retry-After to obey on 429 and 503. The default is PT5M, and PT0S
                      ignores the header.
                    type: string
                  timeout:
                    description: How long one request may take. The default is ten minutes.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              googleServiceAccount:
                description: "For Pub/Sub: the Google service account to act as, through workload identity."
                pattern: ^([a-z][a-z0-9-]{5,29}@[a-z][a-z0-9-]{5,29}\.iam\.gserviceaccount\.com)?$
                type: string
              mode:
                description: >-
                  How events are sent. The default is CloudEventsBinary; `delivery.format`
                  overrides it.
                enum:
                - CloudEventsBinary
                - CloudEventsStructured
                - PushCompatible
                type: string
              onBehalfOf:
                description: |-
                  The Kyma Subscription that it delivers for, as `<namespace>/<name>`. In a namespace of the event bus, and only
                  there, its deliveries are judged and identified by that namespace.
                maxLength: 317
                type: string
              options:
                description: How the sink is served.
                properties:
                  discardBefore:
                    description: >-
                      The waiting and parked events from before this time are dropped, once. It needs
                      `only`.
                    format: date-time
                    type: string
                  filters:
                    description: Only the events that pass all of these are sent.
                    items:
                      maxProperties: 1
                      properties:
                        all:
                          description: Passes if all of these filters pass.
                          items:
                            description: A filter.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Passes if one of these filters passes.
                          items:
                            description: A filter.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        cel:
                          description: >-
                            Passes if this CEL expression on the attributes and `data` is true. Not for an
                            EventPolicy.
                          type: string
                        cesql:
                          description: Passes if this CloudEvents SQL expression on the attributes is true.
                          type: string
                        exact:
                          description: Passes if each of these attributes has this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        not:
                          description: Passes if this filter fails.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        prefix:
                          description: Passes if each of these attributes starts with this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        suffix:
                          description: Passes if each of these attributes ends with this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  maxConcurrency:
                    description: >-
                      The most requests that one replica makes at once. The default is 64, and more
                      than 1000 count as 1000.
                    format: uint32
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                  maxRate:
                    description: The most requests that one replica makes in a second, retries included.
                    format: uint32
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                  only:
                    description: >-
                      Narrows the redrive, replay or discard beside it to the events that pass all of
                      these. An empty list selects all.
                    items:
                      maxProperties: 1
                      properties:
                        all:
                          description: Passes if all of these filters pass.
                          items:
                            description: A filter.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Passes if one of these filters passes.
                          items:
                            description: A filter.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        cel:
                          description: >-
                            Passes if this CEL expression on the attributes and `data` is true. Not for an
                            EventPolicy.
                          type: string
                        cesql:
                          description: Passes if this CloudEvents SQL expression on the attributes is true.
                          type: string
                        exact:
                          description: Passes if each of these attributes has this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        not:
                          description: Passes if this filter fails.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        prefix:
                          description: Passes if each of these attributes starts with this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        suffix:
                          description: Passes if each of these attributes ends with this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  ordered:
                    description: |-
                      Whether each event waits for the one before it of the same ordering key, or of the whole channel if that has
                      no key. The default is true where there is a key.
                    type: boolean
                  park:
                    description: >-
                      Whether an event that is given up is kept among this subscriber's parked
                      events. The default is true.
                    type: boolean
                  paused:
                    description: Whether nothing is sent. Events wait, and their retention runs on.
                    type: boolean
                  redriveBefore:
                    description: The events that were parked before this time are sent again, once.
                    format: date-time
                    type: string
                  replayFrom:
                    description: >-
                      The events since this time are sent again, once. It must be within the
                      channel's replayWindow.
                    format: date-time
                    type: string
                  retryClientErrors:
                    description: >-
                      Whether every failure is retried, also an answer such as 400. Without
                      `delivery.retry`, such answers get 10 retries.
                    type: boolean
                  webhookSecret:
                    description: |-
                      The name of a Secret of the type quintet.internal/webhook, with headers and signing keys for the requests to
                      the subscriber. It is in the namespace of the Subscription.
                    type: string
                  whenFull:
                    description: |-
                      What happens when this subscriber is down and the channel fills up. With Block, the default, producers are
                      refused. With Shed, its oldest events are given up, so that the other subscribers go on.
                    enum:
                    - Block
                    - Shed
                    type: string
                type: object
              orderingKey:
                description: >-
                  The attribute within whose values events keep their order. On Pub/Sub it must
                  be that of the Topic.
                maxLength: 64
                pattern: ^[a-z0-9]+$
                type: string
              project:
                description: "For Pub/Sub: the Google Cloud project. It cannot be changed."
                type: string
              retainAckedMessages:
                description: "For Pub/Sub: whether delivered messages are kept too."
                type: boolean
              retentionDuration:
                description: "How long an undelivered event is kept: from 10s to 744h. The default is 168h."
                type: string
              secret:
                description: "For Pub/Sub: a service account key in a Secret of this namespace."
                properties:
                  key:
                    description: The key within the Secret.
                    type: string
                  name:
                    description: The Secret's name.
                    type: string
                  optional:
                    description: Accepted for compatibility; it has no effect.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: a secret needs both name and key
                  rule: (has(self.name) && self.name != '') == (has(self.key) && self.key != '')
              sink:
                description: Receives the events. A `ref` is looked up in this namespace.
                properties:
                  CACerts:
                    description: Certificate authorities to trust besides the system's, in PEM.
                    type: string
                  audience:
                    description: >-
                      The audience of the token to send. It needs authentication to be on, and a
                      Subscription.
                    type: string
                  ref:
                    description: A Service, or any object with `status.address`.
                    properties:
                      address:
                        description: Which of the object's `status.addresses` to use.
                        type: string
                      apiVersion:
                        description: The object's API group and version.
                        type: string
                      group:
                        description: The object's API group, in place of `apiVersion`.
                        type: string
                      kind:
                        description: The object's kind.
                        type: string
                      name:
                        description: The object's name.
                        type: string
                      namespace:
                        description: The object's namespace, if it is not that of the object that refers to it.
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  uri:
                    description: An http or https URL; with `ref`, a relative one.
                    type: string
                type: object
              topic:
                description: The topic's id on the broker. It cannot be changed.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: topic is immutable
                  rule: self == oldSelf
              transformer:
                description: Receives the events first. The sink then gets the events that it answers with.
                properties:
                  CACerts:
                    description: Certificate authorities to trust besides the system's, in PEM.
                    type: string
                  audience:
                    description: >-
                      The audience of the token to send. It needs authentication to be on, and a
                      Subscription.
                    type: string
                  ref:
                    description: A Service, or any object with `status.address`.
                    properties:
                      address:
                        description: Which of the object's `status.addresses` to use.
                        type: string
                      apiVersion:
                        description: The object's API group and version.
                        type: string
                      group:
                        description: The object's API group, in place of `apiVersion`.
                        type: string
                      kind:
                        description: The object's kind.
                        type: string
                      name:
                        description: The object's name.
                        type: string
                      namespace:
                        description: The object's namespace, if it is not that of the object that refers to it.
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  uri:
                    description: An http or https URL; with `ref`, a relative one.
                    type: string
                type: object
            required:
            - sink
            - topic
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw of a subscription.
            properties:
              broker:
                description: The broker on which the subscription was made.
                type: string
              conditions:
                description: Ready, and what it depends on.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why it does not hold, for people.
                      type: string
                    reason:
                      description: Why it does not hold, in one word.
                      type: string
                    severity:
                      description: Info for a condition that Ready does not depend on.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              deadLetterSinkCACerts:
                description: The certificate authorities of the dead-letter sink.
                type: string
              deadLetterSinkUri:
                description: The URL of the dead-letter sink.
                type: string
              discardedBefore:
                description: The time up to which events were last discarded.
                type: string
              discardedEvents:
                description: How many events that discard dropped.
                format: uint32
                minimum: 0.0
                type: integer
              identity:
                description: The subject as which its events go to our own Channels and Topics, if any do.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              projectId:
                description: "For Pub/Sub: the subscription's project."
                type: string
              publishedUris:
                description: >-
                  Those of the URLs that are allowed because an Addressable of its namespace has
                  published them.
                items:
                  type: string
                type: array
              redrivenBefore:
                description: The time up to which parked events were last sent again.
                type: string
              redrivenEvents:
                description: How many events that redrive delivered.
                format: uint32
                minimum: 0.0
                type: integer
              replayedEvents:
                description: How many events `only` selected for that replay.
                format: uint32
                minimum: 0.0
                type: integer
              replayedFrom:
                description: The time from which events were last replayed.
                type: string
              serviceAccountName:
                description: "For Pub/Sub: the ServiceAccount that workload identity uses."
                type: string
              sinkCACerts:
                description: The certificate authorities of the sink.
                type: string
              sinkUri:
                description: The URL of the sink.
                type: string
              stillParked:
                description: How many events that redrive left parked, if the broker tells.
                format: uint32
                minimum: 0.0
                type: integer
              subscriptionId:
                description: The subscription's id on that broker.
                type: string
              topicId:
                description: The topic's id on that broker.
                type: string
              transformerCACerts:
                description: The certificate authorities of the transformer.
                type: string
              transformerUri:
                description: The URL of the transformer.
                type: string
            type: object
        required:
        - spec
        title: PullSubscription
        type: object
        x-kubernetes-validations:
        - message: spec.project is immutable
          rule: "(has(self.spec) && has(self.spec.project) ? self.spec.project : '') == (has(oldSelf.spec) && has(oldSelf.spec.project) ? oldSelf.spec.project : '')"
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A PullSubscription keeps a subscription on the broker, and delivers its events
          to a sink.
        properties:
          spec:
            description: Which topic to read, and where to send its events.
            properties:
              ackDeadline:
                description: "How soon an event is redelivered after its replica has died: up to 10m. The default is 30s."
                type: string
              adapterType:
                description: Accepted for compatibility; it has no effect.
                type: string
              addressables:
                description: The Addressables of its own namespace whose published addresses its URLs may be.
                items:
                  description: Names an object.
                  properties:
                    address:
                      description: Which of the object's `status.addresses` to use.
                      type: string
                    apiVersion:
                      description: The object's API group and version.
                      type: string
                    group:
                      description: The object's API group, in place of `apiVersion`.
                      type: string
                    kind:
                      description: The object's kind.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if it is not that of the object that refers to it.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 4
                type: array
              ceOverrides:
                description: Changes to the events that the sink gets.
                properties:
                  extensions:
                    description: Extension attributes to set, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              delivery:
                description: What to do when a delivery fails.
                properties:
                  backoffDelay:
                    description: The wait before the first retry. The default is one second.
                    type: string
                  backoffPolicy:
                    description: "How the wait between retries grows: exponential, which is the default, or linear."
                    enum:
                    - exponential
                    - linear
                    type: string
                  deadLetterSink:
                    description: Receives the events that cannot be delivered.
                    properties:
                      CACerts:
                        description: Certificate authorities to trust besides the system's, in PEM.
                        type: string
                      audience:
                        description: >-
                          The audience of the token to send. It needs authentication to be on, and a
                          Subscription.
                        type: string
                      ref:
                        description: A Service, or any object with `status.address`.
                        properties:
                          address:
                            description: Which of the object's `status.addresses` to use.
                            type: string
                          apiVersion:
                            description: The object's API group and version.
                            type: string
                          group:
                            description: The object's API group, in place of `apiVersion`.
                            type: string
                          kind:
                            description: The object's kind.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          namespace:
                            description: The object's namespace, if it is not that of the object that refers to it.
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      uri:
                        description: An http or https URL; with `ref`, a relative one.
                        type: string
                    type: object
                  format:
                    description: "How events are sent: binary, which is the default, or json."
                    enum:
                    - binary
                    - json
                    type: string
                  retry:
                    description: "How often to retry. Without it: until retention ends, or not at all if there is a dead-letter sink."
                    format: int32
                    minimum: 0.0
                    type: integer
                  retryAfterMax:
                    description: >-
                      The longest Retry-After to obey on 429 and 503. The default is PT5M, and PT0S
                      ignores the header.
                    type: string
                  timeout:
                    description: How long one request may take. The default is ten minutes.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              googleServiceAccount:
                description: "For Pub/Sub: the Google service account to act as, through workload identity."
                pattern: ^([a-z][a-z0-9-]{5,29}@[a-z][a-z0-9-]{5,29}\.iam\.gserviceaccount\.com)?$
                type: string
              mode:
                description: >-
                  How events are sent. The default is CloudEventsBinary; `delivery.format`
                  overrides it.
                enum:
                - CloudEventsBinary
                - CloudEventsStructured
                - PushCompatible
                type: string
              onBehalfOf:
                description: |-
                  The Kyma Subscription that it delivers for, as `<namespace>/<name>`. In a namespace of the event bus, and only
                  there, its deliveries are judged and identified by that namespace.
                maxLength: 317
                type: string
              options:
                description: How the sink is served.
                properties:
                  discardBefore:
                    description: >-
                      The waiting and parked events from before this time are dropped, once. It needs
                      `only`.
                    format: date-time
                    type: string
                  filters:
                    description: Only the events that pass all of these are sent.
                    items:
                      maxProperties: 1
                      properties:
                        all:
                          description: Passes if all of these filters pass.
                          items:
                            description: A filter.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Passes if one of these filters passes.
                          items:
                            description: A filter.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        cel:
                          description: >-
                            Passes if this CEL expression on the attributes and `data` is true. Not for an
                            EventPolicy.
                          type: string
                        cesql:
                          description: Passes if this CloudEvents SQL expression on the attributes is true.
                          type: string
                        exact:
                          description: Passes if each of these attributes has this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        not:
                          description: Passes if this filter fails.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        prefix:
                          description: Passes if each of these attributes starts with this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        suffix:
                          description: Passes if each of these attributes ends with this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  maxConcurrency:
                    description: >-
                      The most requests that one replica makes at once. The default is 64, and more
                      than 1000 count as 1000.
                    format: uint32
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                  maxRate:
                    description: The most requests that one replica makes in a second, retries included.
                    format: uint32
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                  only:
                    description: >-
                      Narrows the redrive, replay or discard beside it to the events that pass all of
                      these. An empty list selects all.
                    items:
                      maxProperties: 1
                      properties:
                        all:
                          description: Passes if all of these filters pass.
                          items:
                            description: A filter.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        any:
                          description: Passes if one of these filters passes.
                          items:
                            description: A filter.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        cel:
                          description: >-
                            Passes if this CEL expression on the attributes and `data` is true. Not for an
                            EventPolicy.
                          type: string
                        cesql:
                          description: Passes if this CloudEvents SQL expression on the attributes is true.
                          type: string
                        exact:
                          description: Passes if each of these attributes has this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        not:
                          description: Passes if this filter fails.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        prefix:
                          description: Passes if each of these attributes starts with this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        suffix:
                          description: Passes if each of these attributes ends with this value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  ordered:
                    description: |-
                      Whether each event waits for the one before it of the same ordering key, or of the whole channel if that has
                      no key. The default is true where there is a key.
                    type: boolean
                  park:
                    description: >-
                      Whether an event that is given up is kept among this subscriber's parked
                      events. The default is true.
                    type: boolean
                  paused:
                    description: Whether nothing is sent. Events wait, and their retention runs on.
                    type: boolean
                  redriveBefore:
                    description: The events that were parked before this time are sent again, once.
                    format: date-time
                    type: string
                  replayFrom:
                    description: >-
                      The events since this time are sent again, once. It must be within the
                      channel's replayWindow.
                    format: date-time
                    type: string
                  retryClientErrors:
                    description: >-
                      Whether every failure is retried, also an answer such as 400. Without
                      `delivery.retry`, such answers get 10 retries.
                    type: boolean
                  webhookSecret:
                    description: |-
                      The name of a Secret of the type quintet.internal/webhook, with headers and signing keys for the requests to
                      the subscriber. It is in the namespace of the Subscription.
                    type: string
                  whenFull:
                    description: |-
                      What happens when this subscriber is down and the channel fills up. With Block, the default, producers are
                      refused. With Shed, its oldest events are given up, so that the other subscribers go on.
                    enum:
                    - Block
                    - Shed
                    type: string
                type: object
              orderingKey:
                description: >-
                  The attribute within whose values events keep their order. On Pub/Sub it must
                  be that of the Topic.
                maxLength: 64
                pattern: ^[a-z0-9]+$
                type: string
              project:
                description: "For Pub/Sub: the Google Cloud project. It cannot be changed."
                type: string
              retainAckedMessages:
                description: "For Pub/Sub: whether delivered messages are kept too."
                type: boolean
              retentionDuration:
                description: "How long an undelivered event is kept: from 10s to 744h. The default is 168h."
                type: string
              secret:
                description: "For Pub/Sub: a service account key in a Secret of this namespace."
                properties:
                  key:
                    description: The key within the Secret.
                    type: string
                  name:
                    description: The Secret's name.
                    type: string
                  optional:
                    description: Accepted for compatibility; it has no effect.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: a secret needs both name and key
                  rule: (has(self.name) && self.name != '') == (has(self.key) && self.key != '')
              sink:
                description: Receives the events. A `ref` is looked up in this namespace.
                properties:
                  CACerts:
                    description: Certificate authorities to trust besides the system's, in PEM.
                    type: string
                  audience:
                    description: >-
                      The audience of the token to send. It needs authentication to be on, and a
                      Subscription.
                    type: string
                  ref:
                    description: A Service, or any object with `status.address`.
                    properties:
                      address:
                        description: Which of the object's `status.addresses` to use.
                        type: string
                      apiVersion:
                        description: The object's API group and version.
                        type: string
                      group:
                        description: The object's API group, in place of `apiVersion`.
                        type: string
                      kind:
                        description: The object's kind.
                        type: string
                      name:
                        description: The object's name.
                        type: string
                      namespace:
                        description: The object's namespace, if it is not that of the object that refers to it.
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  uri:
                    description: An http or https URL; with `ref`, a relative one.
                    type: string
                type: object
              topic:
                description: The topic's id on the broker. It cannot be changed.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: topic is immutable
                  rule: self == oldSelf
              transformer:
                description: Receives the events first. The sink then gets the events that it answers with.
                properties:
                  CACerts:
                    description: Certificate authorities to trust besides the system's, in PEM.
                    type: string
                  audience:
                    description: >-
                      The audience of the token to send. It needs authentication to be on, and a
                      Subscription.
                    type: string
                  ref:
                    description: A Service, or any object with `status.address`.
                    properties:
                      address:
                        description: Which of the object's `status.addresses` to use.
                        type: string
                      apiVersion:
                        description: The object's API group and version.
                        type: string
                      group:
                        description: The object's API group, in place of `apiVersion`.
                        type: string
                      kind:
                        description: The object's kind.
                        type: string
                      name:
                        description: The object's name.
                        type: string
                      namespace:
                        description: The object's namespace, if it is not that of the object that refers to it.
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  uri:
                    description: An http or https URL; with `ref`, a relative one.
                    type: string
                type: object
            required:
            - sink
            - topic
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw of a subscription.
            properties:
              broker:
                description: The broker on which the subscription was made.
                type: string
              conditions:
                description: Ready, and what it depends on.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why it does not hold, for people.
                      type: string
                    reason:
                      description: Why it does not hold, in one word.
                      type: string
                    severity:
                      description: Info for a condition that Ready does not depend on.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              deadLetterSinkCACerts:
                description: The certificate authorities of the dead-letter sink.
                type: string
              deadLetterSinkUri:
                description: The URL of the dead-letter sink.
                type: string
              discardedBefore:
                description: The time up to which events were last discarded.
                type: string
              discardedEvents:
                description: How many events that discard dropped.
                format: uint32
                minimum: 0.0
                type: integer
              identity:
                description: The subject as which its events go to our own Channels and Topics, if any do.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              projectId:
                description: "For Pub/Sub: the subscription's project."
                type: string
              publishedUris:
                description: >-
                  Those of the URLs that are allowed because an Addressable of its namespace has
                  published them.
                items:
                  type: string
                type: array
              redrivenBefore:
                description: The time up to which parked events were last sent again.
                type: string
              redrivenEvents:
                description: How many events that redrive delivered.
                format: uint32
                minimum: 0.0
                type: integer
              replayedEvents:
                description: How many events `only` selected for that replay.
                format: uint32
                minimum: 0.0
                type: integer
              replayedFrom:
                description: The time from which events were last replayed.
                type: string
              serviceAccountName:
                description: "For Pub/Sub: the ServiceAccount that workload identity uses."
                type: string
              sinkCACerts:
                description: The certificate authorities of the sink.
                type: string
              sinkUri:
                description: The URL of the sink.
                type: string
              stillParked:
                description: How many events that redrive left parked, if the broker tells.
                format: uint32
                minimum: 0.0
                type: integer
              subscriptionId:
                description: The subscription's id on that broker.
                type: string
              topicId:
                description: The topic's id on that broker.
                type: string
              transformerCACerts:
                description: The certificate authorities of the transformer.
                type: string
              transformerUri:
                description: The URL of the transformer.
                type: string
            type: object
        required:
        - spec
        title: PullSubscription
        type: object
        x-kubernetes-validations:
        - message: spec.project is immutable
          rule: "(has(self.spec) && has(self.spec.project) ? self.spec.project : '') == (has(oldSelf.spec) && has(oldSelf.spec.project) ? oldSelf.spec.project : '')"
    served: true
    storage: false
    subresources:
      status: {}
