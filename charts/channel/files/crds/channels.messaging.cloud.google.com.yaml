# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    duck.knative.dev/addressable: "true"
    messaging.knative.dev/subscribable: "true"
  name: channels.messaging.cloud.google.com
spec:
  group: messaging.cloud.google.com
  names:
    categories:
    - all
    - knative
    - pubsub
    - messaging
    - channel
    kind: Channel
    plural: channels
    shortNames:
    - pschan
    singular: channel
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.address.url
      name: Address
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Channel stores the CloudEvents posted to its address and delivers each to
          every subscriber.
        properties:
          spec:
            default: {}
            description: The subscribers of a channel, and how events are delivered to them.
            properties:
              deduplicationWindow:
                description: >-
                  For how long an event with the source and id of a stored one is accepted and
                  left out, such as 10m.
                minLength: 2
                pattern: ^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$
                type: string
              delivery:
                description: The delivery settings of subscribers that have none of their own.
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
              maxSize:
                description: >-
                  The most that the channel may hold, such as 64Mi. It can only lower the
                  controller's limit.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    expected a whole number above zero, with a unit or none, such as 65536, 500k or
                    64Mi
                  rule: "type(self) == int ? self > 0 : self.matches('^[1-9]([0-9]{0,17}|[0-9]{0,5} ?([kKMG]|[KMGT]i)B?)$')"
              orderingKey:
                description: >-
                  The attribute, such as partitionkey, within whose values events keep their
                  order. It cannot be changed.
                maxLength: 64
                pattern: ^[a-z0-9]+$
                type: string
              project:
                description: "For Pub/Sub: the Google Cloud project. It cannot be changed."
                type: string
              replayWindow:
                description: >-
                  How long delivered events are kept for a replay, such as 24h. They go first
                  when space is short.
                minLength: 2
                pattern: ^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$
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
              serviceAccountName:
                description: >-
                  Accepted for the manifests of knative-gcp, and without effect. See
                  googleServiceAccount.
                type: string
              subscribable:
                description: More subscribers, in the form that knative-gcp v0.14 used.
                properties:
                  subscribers:
                    description: The subscribers.
                    items:
                      description: One receiver of a channel's events.
                      properties:
                        deadLetterSink:
                          description: >-
                            The URL that receives the events that cannot be delivered. It replaces the one
                            in `delivery`.
                          type: string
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
                        generation:
                          description: The generation of its Subscription, which the status repeats.
                          format: int64
                          type: integer
                        replyURI:
                          description: Where the events that the subscriber answers with are sent.
                          type: string
                        subscriberURI:
                          description: Where events are sent.
                          type: string
                        uid:
                          description: Identifies the subscriber and its backlog.
                          minLength: 1
                          type: string
                      required:
                      - uid
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: a subscriber needs subscriberURI or replyURI
                        rule: has(self.subscriberURI) || has(self.replyURI)
                    type: array
                type: object
              subscriberOptions:
                description: Options for all subscribers, or for single ones.
                items:
                  description: >-
                    Options for the subscribers that match. An item with neither name nor uid is
                    the default for all.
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
                    name:
                      description: The name of the subscriber, which is that of its Subscription.
                      type: string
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
                    uid:
                      description: The UID of the subscriber.
                      type: string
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
                  x-kubernetes-validations:
                  - message: discardBefore needs an item with a subscriber's name or uid
                    rule: "!has(self.discardBefore) || has(self.name) || has(self.uid)"
                  - message: "discardBefore needs only beside it; write only: [] to discard all events"
                    rule: "!has(self.discardBefore) || has(self.only)"
                type: array
              subscribers:
                description: The subscribers. Subscriptions add theirs; others may be written by hand.
                items:
                  description: One receiver of a channel's events.
                  properties:
                    auth:
                      description: The identity in those tokens. It must belong to the entry's Subscription.
                      properties:
                        serviceAccountName:
                          description: The name of its ServiceAccount.
                          type: string
                        serviceAccountNames:
                          description: The names of its ServiceAccounts, if it has several.
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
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
                    generation:
                      description: The generation of its Subscription, which the status repeats.
                      format: int64
                      type: integer
                    managedBy:
                      description: |-
                        Set by the binder on its entries, which it removes when their Subscription is gone. Such an entry has no URI
                        until its Subscription has been resolved, and its events wait.
                      type: string
                    name:
                      description: The name of its Subscription.
                      type: string
                    replyAudience:
                      description: The audience of the tokens for `replyUri`.
                      type: string
                    replyCACerts:
                      description: Certificate authorities for `replyUri`, in PEM.
                      type: string
                    replyUri:
                      description: Where the events that the subscriber answers with are sent.
                      type: string
                    subscriberAudience:
                      description: The audience of the tokens for `subscriberUri`.
                      type: string
                    subscriberCACerts:
                      description: Certificate authorities for `subscriberUri`, in PEM.
                      type: string
                    subscriberUri:
                      description: Where events are sent.
                      type: string
                    uid:
                      description: "Identifies the subscriber and its backlog: the UID of its Subscription, or any unique text."
                      minLength: 1
                      type: string
                  required:
                  - uid
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - message: a subscriber needs subscriberUri or replyUri
                    rule: has(self.subscriberUri) || has(self.replyUri) || has(self.managedBy)
                type: array
            type: object
            x-kubernetes-validations:
            - message: set either secret or googleServiceAccount, not both
              rule: "!(has(self.secret) && has(self.secret.name) && self.secret.name != '' && has(self.googleServiceAccount) && self.googleServiceAccount != '')"
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw of a channel.
            properties:
              address:
                description: Where to post events.
                properties:
                  CACerts:
                    description: The certificate authorities behind an https URL, in PEM.
                    type: string
                  audience:
                    description: The OIDC audience that senders need a token for.
                    type: string
                  name:
                    description: Tells an object's addresses apart.
                    type: string
                  url:
                    description: The URL to post events to.
                    type: string
                type: object
              addresses:
                description: "With TLS: every address that takes events, the preferred one first."
                items:
                  description: Where an object takes events.
                  properties:
                    CACerts:
                      description: The certificate authorities behind an https URL, in PEM.
                      type: string
                    audience:
                      description: The OIDC audience that senders need a token for.
                      type: string
                    name:
                      description: Tells an object's addresses apart.
                      type: string
                    url:
                      description: The URL to post events to.
                      type: string
                  type: object
                type: array
              broker:
                description: The broker that holds the channel's events.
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
              deadLetterSinkAudience:
                description: The OIDC audience of the dead-letter sink.
                type: string
              deadLetterSinkCACerts:
                description: The certificate authorities of the dead-letter sink.
                type: string
              deadLetterSinkUri:
                description: The URL of `spec.delivery.deadLetterSink`.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              policies:
                description: The EventPolicies that say who may send.
                items:
                  description: An EventPolicy that is in force.
                  properties:
                    apiVersion:
                      description: The policy's API group and version.
                      type: string
                    name:
                      description: The policy's name.
                      type: string
                  required:
                  - apiVersion
                  - name
                  type: object
                type: array
              projectId:
                description: "For Pub/Sub: the topic's project."
                type: string
              serviceAccountName:
                description: "For Pub/Sub: the ServiceAccount that workload identity uses."
                type: string
              subscribableStatus:
                description: The same, where knative-gcp v0.14 put it.
                properties:
                  subscribers:
                    description: One entry for each subscriber.
                    items:
                      description: The state of one subscriber.
                      properties:
                        allDelivered:
                          description: That events of its are parked, or were dropped lately. Absent if none are.
                          properties:
                            message:
                              description: Why it does not hold, for people.
                              type: string
                            reason:
                              description: Why it does not hold, in one word.
                              type: string
                            status:
                              description: The condition's status.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                          required:
                          - message
                          - reason
                          - status
                          type: object
                        delivering:
                          description: Why events do not reach it now. Absent while they do.
                          properties:
                            message:
                              description: Why it does not hold, for people.
                              type: string
                            reason:
                              description: Why it does not hold, in one word.
                              type: string
                            status:
                              description: The condition's status.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                          required:
                          - message
                          - reason
                          - status
                          type: object
                        discardedBefore:
                          description: The time up to which events were last discarded.
                          type: string
                        discardedEvents:
                          description: How many events that discard dropped.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        hasSpace:
                          description: >-
                            That the channel is over half full, and who holds the space. Absent while it is
                            not.
                          properties:
                            message:
                              description: Why it does not hold, for people.
                              type: string
                            reason:
                              description: Why it does not hold, in one word.
                              type: string
                            status:
                              description: The condition's status.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                          required:
                          - message
                          - reason
                          - status
                          type: object
                        message:
                          description: Why it is not ready.
                          type: string
                        observedGeneration:
                          description: The subscriber's generation that this entry describes.
                          format: int64
                          type: integer
                        options:
                          description: >-
                            The options in force, from the Channel and the Subscription's annotation
                            together.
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
                        ready:
                          description: True when every event accepted from now on is delivered to it.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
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
                        stillParked:
                          description: How many events that redrive left parked, if the broker tells.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        uid:
                          description: The subscriber's UID.
                          type: string
                        wellConfigured:
                          description: What looks like a mistake in its settings. Absent if nothing does.
                          properties:
                            message:
                              description: Why it does not hold, for people.
                              type: string
                            reason:
                              description: Why it does not hold, in one word.
                              type: string
                            status:
                              description: The condition's status.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                          required:
                          - message
                          - reason
                          - status
                          type: object
                      required:
                      - ready
                      - uid
                      type: object
                    type: array
                type: object
              subscribers:
                description: The state of each subscriber.
                items:
                  description: The state of one subscriber.
                  properties:
                    allDelivered:
                      description: That events of its are parked, or were dropped lately. Absent if none are.
                      properties:
                        message:
                          description: Why it does not hold, for people.
                          type: string
                        reason:
                          description: Why it does not hold, in one word.
                          type: string
                        status:
                          description: The condition's status.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                      required:
                      - message
                      - reason
                      - status
                      type: object
                    delivering:
                      description: Why events do not reach it now. Absent while they do.
                      properties:
                        message:
                          description: Why it does not hold, for people.
                          type: string
                        reason:
                          description: Why it does not hold, in one word.
                          type: string
                        status:
                          description: The condition's status.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                      required:
                      - message
                      - reason
                      - status
                      type: object
                    discardedBefore:
                      description: The time up to which events were last discarded.
                      type: string
                    discardedEvents:
                      description: How many events that discard dropped.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    hasSpace:
                      description: >-
                        That the channel is over half full, and who holds the space. Absent while it is
                        not.
                      properties:
                        message:
                          description: Why it does not hold, for people.
                          type: string
                        reason:
                          description: Why it does not hold, in one word.
                          type: string
                        status:
                          description: The condition's status.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                      required:
                      - message
                      - reason
                      - status
                      type: object
                    message:
                      description: Why it is not ready.
                      type: string
                    observedGeneration:
                      description: The subscriber's generation that this entry describes.
                      format: int64
                      type: integer
                    options:
                      description: >-
                        The options in force, from the Channel and the Subscription's annotation
                        together.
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
                    ready:
                      description: True when every event accepted from now on is delivered to it.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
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
                    stillParked:
                      description: How many events that redrive left parked, if the broker tells.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    uid:
                      description: The subscriber's UID.
                      type: string
                    wellConfigured:
                      description: What looks like a mistake in its settings. Absent if nothing does.
                      properties:
                        message:
                          description: Why it does not hold, for people.
                          type: string
                        reason:
                          description: Why it does not hold, in one word.
                          type: string
                        status:
                          description: The condition's status.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                      required:
                      - message
                      - reason
                      - status
                      type: object
                  required:
                  - ready
                  - uid
                  type: object
                type: array
              topicId:
                description: The channel's topic on that broker.
                type: string
            type: object
        title: Channel
        type: object
        x-kubernetes-validations:
        - message: spec.project is immutable
          rule: "(has(self.spec) && has(self.spec.project) ? self.spec.project : '') == (has(oldSelf.spec) && has(oldSelf.spec.project) ? oldSelf.spec.project : '')"
        - message: spec.orderingKey is immutable
          rule: "(has(self.spec) && has(self.spec.orderingKey) ? self.spec.orderingKey : '') == (has(oldSelf.spec) && has(oldSelf.spec.orderingKey) ? oldSelf.spec.orderingKey : '')"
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
    - jsonPath: .status.address.url
      name: Address
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A Channel stores the CloudEvents posted to its address and delivers each to
          every subscriber.
        properties:
          spec:
            default: {}
            description: The subscribers of a channel, and how events are delivered to them.
            properties:
              deduplicationWindow:
                description: >-
                  For how long an event with the source and id of a stored one is accepted and
                  left out, such as 10m.
                minLength: 2
                pattern: ^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$
                type: string
              delivery:
                description: The delivery settings of subscribers that have none of their own.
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
              maxSize:
                description: >-
                  The most that the channel may hold, such as 64Mi. It can only lower the
                  controller's limit.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    expected a whole number above zero, with a unit or none, such as 65536, 500k or
                    64Mi
                  rule: "type(self) == int ? self > 0 : self.matches('^[1-9]([0-9]{0,17}|[0-9]{0,5} ?([kKMG]|[KMGT]i)B?)$')"
              orderingKey:
                description: >-
                  The attribute, such as partitionkey, within whose values events keep their
                  order. It cannot be changed.
                maxLength: 64
                pattern: ^[a-z0-9]+$
                type: string
              project:
                description: "For Pub/Sub: the Google Cloud project. It cannot be changed."
                type: string
              replayWindow:
                description: >-
                  How long delivered events are kept for a replay, such as 24h. They go first
                  when space is short.
                minLength: 2
                pattern: ^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$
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
              serviceAccountName:
                description: >-
                  Accepted for the manifests of knative-gcp, and without effect. See
                  googleServiceAccount.
                type: string
              subscribable:
                description: More subscribers, in the form that knative-gcp v0.14 used.
                properties:
                  subscribers:
                    description: The subscribers.
                    items:
                      description: One receiver of a channel's events.
                      properties:
                        deadLetterSink:
                          description: >-
                            The URL that receives the events that cannot be delivered. It replaces the one
                            in `delivery`.
                          type: string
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
                        generation:
                          description: The generation of its Subscription, which the status repeats.
                          format: int64
                          type: integer
                        replyURI:
                          description: Where the events that the subscriber answers with are sent.
                          type: string
                        subscriberURI:
                          description: Where events are sent.
                          type: string
                        uid:
                          description: Identifies the subscriber and its backlog.
                          minLength: 1
                          type: string
                      required:
                      - uid
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: a subscriber needs subscriberURI or replyURI
                        rule: has(self.subscriberURI) || has(self.replyURI)
                    type: array
                type: object
              subscriberOptions:
                description: Options for all subscribers, or for single ones.
                items:
                  description: >-
                    Options for the subscribers that match. An item with neither name nor uid is
                    the default for all.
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
                    name:
                      description: The name of the subscriber, which is that of its Subscription.
                      type: string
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
                    uid:
                      description: The UID of the subscriber.
                      type: string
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
                  x-kubernetes-validations:
                  - message: discardBefore needs an item with a subscriber's name or uid
                    rule: "!has(self.discardBefore) || has(self.name) || has(self.uid)"
                  - message: "discardBefore needs only beside it; write only: [] to discard all events"
                    rule: "!has(self.discardBefore) || has(self.only)"
                type: array
              subscribers:
                description: The subscribers. Subscriptions add theirs; others may be written by hand.
                items:
                  description: One receiver of a channel's events.
                  properties:
                    auth:
                      description: The identity in those tokens. It must belong to the entry's Subscription.
                      properties:
                        serviceAccountName:
                          description: The name of its ServiceAccount.
                          type: string
                        serviceAccountNames:
                          description: The names of its ServiceAccounts, if it has several.
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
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
                    generation:
                      description: The generation of its Subscription, which the status repeats.
                      format: int64
                      type: integer
                    managedBy:
                      description: |-
                        Set by the binder on its entries, which it removes when their Subscription is gone. Such an entry has no URI
                        until its Subscription has been resolved, and its events wait.
                      type: string
                    name:
                      description: The name of its Subscription.
                      type: string
                    replyAudience:
                      description: The audience of the tokens for `replyUri`.
                      type: string
                    replyCACerts:
                      description: Certificate authorities for `replyUri`, in PEM.
                      type: string
                    replyUri:
                      description: Where the events that the subscriber answers with are sent.
                      type: string
                    subscriberAudience:
                      description: The audience of the tokens for `subscriberUri`.
                      type: string
                    subscriberCACerts:
                      description: Certificate authorities for `subscriberUri`, in PEM.
                      type: string
                    subscriberUri:
                      description: Where events are sent.
                      type: string
                    uid:
                      description: "Identifies the subscriber and its backlog: the UID of its Subscription, or any unique text."
                      minLength: 1
                      type: string
                  required:
                  - uid
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - message: a subscriber needs subscriberUri or replyUri
                    rule: has(self.subscriberUri) || has(self.replyUri) || has(self.managedBy)
                type: array
            type: object
            x-kubernetes-validations:
            - message: set either secret or googleServiceAccount, not both
              rule: "!(has(self.secret) && has(self.secret.name) && self.secret.name != '' && has(self.googleServiceAccount) && self.googleServiceAccount != '')"
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw of a channel.
            properties:
              address:
                description: Where to post events.
                properties:
                  CACerts:
                    description: The certificate authorities behind an https URL, in PEM.
                    type: string
                  audience:
                    description: The OIDC audience that senders need a token for.
                    type: string
                  name:
                    description: Tells an object's addresses apart.
                    type: string
                  url:
                    description: The URL to post events to.
                    type: string
                type: object
              addresses:
                description: "With TLS: every address that takes events, the preferred one first."
                items:
                  description: Where an object takes events.
                  properties:
                    CACerts:
                      description: The certificate authorities behind an https URL, in PEM.
                      type: string
                    audience:
                      description: The OIDC audience that senders need a token for.
                      type: string
                    name:
                      description: Tells an object's addresses apart.
                      type: string
                    url:
                      description: The URL to post events to.
                      type: string
                  type: object
                type: array
              broker:
                description: The broker that holds the channel's events.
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
              deadLetterSinkAudience:
                description: The OIDC audience of the dead-letter sink.
                type: string
              deadLetterSinkCACerts:
                description: The certificate authorities of the dead-letter sink.
                type: string
              deadLetterSinkUri:
                description: The URL of `spec.delivery.deadLetterSink`.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              policies:
                description: The EventPolicies that say who may send.
                items:
                  description: An EventPolicy that is in force.
                  properties:
                    apiVersion:
                      description: The policy's API group and version.
                      type: string
                    name:
                      description: The policy's name.
                      type: string
                  required:
                  - apiVersion
                  - name
                  type: object
                type: array
              projectId:
                description: "For Pub/Sub: the topic's project."
                type: string
              serviceAccountName:
                description: "For Pub/Sub: the ServiceAccount that workload identity uses."
                type: string
              subscribableStatus:
                description: The same, where knative-gcp v0.14 put it.
                properties:
                  subscribers:
                    description: One entry for each subscriber.
                    items:
                      description: The state of one subscriber.
                      properties:
                        allDelivered:
                          description: That events of its are parked, or were dropped lately. Absent if none are.
                          properties:
                            message:
                              description: Why it does not hold, for people.
                              type: string
                            reason:
                              description: Why it does not hold, in one word.
                              type: string
                            status:
                              description: The condition's status.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                          required:
                          - message
                          - reason
                          - status
                          type: object
                        delivering:
                          description: Why events do not reach it now. Absent while they do.
                          properties:
                            message:
                              description: Why it does not hold, for people.
                              type: string
                            reason:
                              description: Why it does not hold, in one word.
                              type: string
                            status:
                              description: The condition's status.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                          required:
                          - message
                          - reason
                          - status
                          type: object
                        discardedBefore:
                          description: The time up to which events were last discarded.
                          type: string
                        discardedEvents:
                          description: How many events that discard dropped.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        hasSpace:
                          description: >-
                            That the channel is over half full, and who holds the space. Absent while it is
                            not.
                          properties:
                            message:
                              description: Why it does not hold, for people.
                              type: string
                            reason:
                              description: Why it does not hold, in one word.
                              type: string
                            status:
                              description: The condition's status.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                          required:
                          - message
                          - reason
                          - status
                          type: object
                        message:
                          description: Why it is not ready.
                          type: string
                        observedGeneration:
                          description: The subscriber's generation that this entry describes.
                          format: int64
                          type: integer
                        options:
                          description: >-
                            The options in force, from the Channel and the Subscription's annotation
                            together.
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
                        ready:
                          description: True when every event accepted from now on is delivered to it.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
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
                        stillParked:
                          description: How many events that redrive left parked, if the broker tells.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        uid:
                          description: The subscriber's UID.
                          type: string
                        wellConfigured:
                          description: What looks like a mistake in its settings. Absent if nothing does.
                          properties:
                            message:
                              description: Why it does not hold, for people.
                              type: string
                            reason:
                              description: Why it does not hold, in one word.
                              type: string
                            status:
                              description: The condition's status.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                          required:
                          - message
                          - reason
                          - status
                          type: object
                      required:
                      - ready
                      - uid
                      type: object
                    type: array
                type: object
              subscribers:
                description: The state of each subscriber.
                items:
                  description: The state of one subscriber.
                  properties:
                    allDelivered:
                      description: That events of its are parked, or were dropped lately. Absent if none are.
                      properties:
                        message:
                          description: Why it does not hold, for people.
                          type: string
                        reason:
                          description: Why it does not hold, in one word.
                          type: string
                        status:
                          description: The condition's status.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                      required:
                      - message
                      - reason
                      - status
                      type: object
                    delivering:
                      description: Why events do not reach it now. Absent while they do.
                      properties:
                        message:
                          description: Why it does not hold, for people.
                          type: string
                        reason:
                          description: Why it does not hold, in one word.
                          type: string
                        status:
                          description: The condition's status.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                      required:
                      - message
                      - reason
                      - status
                      type: object
                    discardedBefore:
                      description: The time up to which events were last discarded.
                      type: string
                    discardedEvents:
                      description: How many events that discard dropped.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    hasSpace:
                      description: >-
                        That the channel is over half full, and who holds the space. Absent while it is
                        not.
                      properties:
                        message:
                          description: Why it does not hold, for people.
                          type: string
                        reason:
                          description: Why it does not hold, in one word.
                          type: string
                        status:
                          description: The condition's status.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                      required:
                      - message
                      - reason
                      - status
                      type: object
                    message:
                      description: Why it is not ready.
                      type: string
                    observedGeneration:
                      description: The subscriber's generation that this entry describes.
                      format: int64
                      type: integer
                    options:
                      description: >-
                        The options in force, from the Channel and the Subscription's annotation
                        together.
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
                    ready:
                      description: True when every event accepted from now on is delivered to it.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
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
                    stillParked:
                      description: How many events that redrive left parked, if the broker tells.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    uid:
                      description: The subscriber's UID.
                      type: string
                    wellConfigured:
                      description: What looks like a mistake in its settings. Absent if nothing does.
                      properties:
                        message:
                          description: Why it does not hold, for people.
                          type: string
                        reason:
                          description: Why it does not hold, in one word.
                          type: string
                        status:
                          description: The condition's status.
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                      required:
                      - message
                      - reason
                      - status
                      type: object
                  required:
                  - ready
                  - uid
                  type: object
                type: array
              topicId:
                description: The channel's topic on that broker.
                type: string
            type: object
        title: Channel
        type: object
        x-kubernetes-validations:
        - message: spec.project is immutable
          rule: "(has(self.spec) && has(self.spec.project) ? self.spec.project : '') == (has(oldSelf.spec) && has(oldSelf.spec.project) ? oldSelf.spec.project : '')"
        - message: spec.orderingKey is immutable
          rule: "(has(self.spec) && has(self.spec.orderingKey) ? self.spec.orderingKey : '') == (has(oldSelf.spec) && has(oldSelf.spec.orderingKey) ? oldSelf.spec.orderingKey : '')"
    served: true
    storage: false
    subresources:
      status: {}
