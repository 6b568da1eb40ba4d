# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subscriptions.eventing.kyma-project.io
spec:
  group: eventing.kyma-project.io
  names:
    categories:
    - kyma-eventing
    kind: Subscription
    plural: subscriptions
    shortNames:
    - sub
    singular: subscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec['source_id','source']
      name: Source
      type: string
    - jsonPath: .spec['event_type','types']
      name: Type
      type: string
    - jsonPath: .spec.event_type_version
      name: Version
      type: string
    - jsonPath: >-
        .status.conditions[ ?(@.type=="is-ready"), ?(@.type=="Subscription active"),
        ?(@.type=="Subscription spec valid")].status
      name: Ready
      type: string
    - jsonPath: >-
        .status.conditions[ ?(@.type=="is-ready"), ?(@.type=="Subscription active"),
        ?(@.type=="Subscription spec valid")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Delivering")].status
      name: Delivering
      type: string
    - jsonPath: .spec['endpoint','sink']
      name: Endpoint
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Has the events of some types delivered to a URL. It has the fields of v1alpha1
          or those of v1alpha2.
        properties:
          spec:
            description: The events to receive, and where.
            properties:
              config:
                additionalProperties:
                  type: string
                description: |-
                  v1alpha2: `maxInFlightMessages`, by default "10", limits the requests at once for each type; "1" also keeps
                  events in order. Other keys have no effect.
                nullable: true
                type: object
              endpoint:
                description: "v1alpha1: the URL that events are posted to."
                maxLength: 512
                nullable: true
                pattern: ^(https?)://.+$
                type: string
              event_type:
                description: "v1alpha1: the type of the events, such as `order.created`."
                maxLength: 253
                minLength: 1
                nullable: true
                pattern: >-
                  ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
              event_type_version:
                description: "v1alpha1: the version of the type, such as `v1`."
                maxLength: 4
                minLength: 1
                nullable: true
                pattern: ^[a-zA-Z0-9]+$
                type: string
              id:
                description: "v1alpha2: accepted for existing manifests. It has no effect."
                nullable: true
                type: string
              include_subscription_name_header:
                description: "v1alpha1: accepted for existing manifests. It has no effect."
                nullable: true
                type: boolean
              max_inflight:
                description: "v1alpha1: the most requests to the endpoint at once. 1 also keeps events in order; 0 sets no limit."
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              push_request_timeout_ms:
                description: "v1alpha1: the deadline of one attempt, in milliseconds. 0 leaves the installation's own."
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              sink:
                description: "v1alpha2: the URL that events are posted to. Its host is `<service>.<this namespace>.svc.cluster.local`."
                nullable: true
                type: string
              source:
                description: "v1alpha2: the source of the events, a URI reference. It may be empty with `exact` matching."
                nullable: true
                type: string
              source_id:
                description: "v1alpha1: the source of the events. An EventActivation in this namespace must name it too."
                maxLength: 253
                minLength: 1
                nullable: true
                pattern: >-
                  ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
              typeMatching:
                description: "v1alpha2: `standard`, the default, matches on source and type. With `exact` each type is a whole subject."
                nullable: true
                type: string
              types:
                description: "v1alpha2: the types of the events, such as `order.created.v1`."
                items:
                  type: string
                nullable: true
                type: array
            type: object
            x-kubernetes-validations:
            - message: >-
                give source, types and sink (v1alpha2), or source_id, event_type and
                event_type_version (v1alpha1)
              rule: >-
                (has(self.source) && has(self.types) && has(self.sink)) || (has(self.source_id)
                && has(self.event_type) && has(self.event_type_version))
            - message: the fields of v1alpha1 and v1alpha2 cannot be mixed
              rule: "!(has(self.source) || has(self.types) || has(self.sink) || has(self.typeMatching) || has(self.config)) || !(has(self.source_id) || has(self.event_type) || has(self.event_type_version) || has(self.endpoint) || has(self.max_inflight) || has(self.push_request_timeout_ms))"
            - message: >-
                a Subscription cannot change between v1alpha1 and v1alpha2, as its waiting
                events would not follow; add one under another name, and delete this one when none
                wait
              rule: has(self.types) == has(oldSelf.types)
          status:
            description: Whether events are delivered, and if not, why.
            nullable: true
            properties:
              backend:
                description: "v1alpha2: what serves the types."
                nullable: true
                properties:
                  types:
                    description: One for each type that an event can match.
                    items:
                      description: What holds the backlog of one type.
                      properties:
                        consumerName:
                          description: >-
                            The name that Kyma gives its consumer. The name of the type's Knative
                            Subscription ends in it.
                          type: string
                        originalType:
                          description: The type as the spec has it.
                          type: string
                      required:
                      - consumerName
                      - originalType
                      type: object
                    type: array
                type: object
              conditions:
                description: |-
                  v1alpha1 has `events-activated`, `kn-subscription-ready` and `is-ready`; v1alpha2 has `Subscription spec valid`
                  and `Subscription active`. Both can have `Delivering`, `AllDelivered`, `HasSpace` and `OptionsSupported`.
                items:
                  description: One aspect of a Subscription's state.
                  properties:
                    lastTransitionTime:
                      description: "v1alpha2: when the status last changed."
                      format: date-time
                      nullable: true
                      type: string
                    last_transition_time:
                      description: "v1alpha1: when the status last changed."
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why it does not hold, in full.
                      type: string
                    reason:
                      description: Why it does not hold, in short.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that the conditions speak of.
                format: int64
                nullable: true
                type: integer
              ready:
                description: "v1alpha2: whether an event of each type would be handed to the sink."
                nullable: true
                type: boolean
              types:
                description: "v1alpha2: the types, as they are matched. Empty while the spec is invalid."
                items:
                  description: One of the spec's types.
                  properties:
                    cleanType:
                      description: The type after cleaning.
                      type: string
                    originalType:
                      description: The type as the spec has it.
                      type: string
                  required:
                  - cleanType
                  - originalType
                  type: object
                nullable: true
                type: array
            type: object
        required:
        - spec
        title: SubscriptionResource
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec['source_id','source']
      name: Source
      type: string
    - jsonPath: .spec['event_type','types']
      name: Type
      type: string
    - jsonPath: .spec.event_type_version
      name: Version
      type: string
    - jsonPath: >-
        .status.conditions[ ?(@.type=="is-ready"), ?(@.type=="Subscription active"),
        ?(@.type=="Subscription spec valid")].status
      name: Ready
      type: string
    - jsonPath: >-
        .status.conditions[ ?(@.type=="is-ready"), ?(@.type=="Subscription active"),
        ?(@.type=="Subscription spec valid")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Delivering")].status
      name: Delivering
      type: string
    - jsonPath: .spec['endpoint','sink']
      name: Endpoint
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          Has the events of some types delivered to a URL. It has the fields of v1alpha1
          or those of v1alpha2.
        properties:
          spec:
            description: The events to receive, and where.
            properties:
              config:
                additionalProperties:
                  type: string
                description: |-
                  v1alpha2: `maxInFlightMessages`, by default "10", limits the requests at once for each type; "1" also keeps
                  events in order. Other keys have no effect.
                nullable: true
                type: object
              endpoint:
                description: "v1alpha1: the URL that events are posted to."
                maxLength: 512
                nullable: true
                pattern: ^(https?)://.+$
                type: string
              event_type:
                description: "v1alpha1: the type of the events, such as `order.created`."
                maxLength: 253
                minLength: 1
                nullable: true
                pattern: >-
                  ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
              event_type_version:
                description: "v1alpha1: the version of the type, such as `v1`."
                maxLength: 4
                minLength: 1
                nullable: true
                pattern: ^[a-zA-Z0-9]+$
                type: string
              id:
                description: "v1alpha2: accepted for existing manifests. It has no effect."
                nullable: true
                type: string
              include_subscription_name_header:
                description: "v1alpha1: accepted for existing manifests. It has no effect."
                nullable: true
                type: boolean
              max_inflight:
                description: "v1alpha1: the most requests to the endpoint at once. 1 also keeps events in order; 0 sets no limit."
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              push_request_timeout_ms:
                description: "v1alpha1: the deadline of one attempt, in milliseconds. 0 leaves the installation's own."
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              sink:
                description: "v1alpha2: the URL that events are posted to. Its host is `<service>.<this namespace>.svc.cluster.local`."
                nullable: true
                type: string
              source:
                description: "v1alpha2: the source of the events, a URI reference. It may be empty with `exact` matching."
                nullable: true
                type: string
              source_id:
                description: "v1alpha1: the source of the events. An EventActivation in this namespace must name it too."
                maxLength: 253
                minLength: 1
                nullable: true
                pattern: >-
                  ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
              typeMatching:
                description: "v1alpha2: `standard`, the default, matches on source and type. With `exact` each type is a whole subject."
                nullable: true
                type: string
              types:
                description: "v1alpha2: the types of the events, such as `order.created.v1`."
                items:
                  type: string
                nullable: true
                type: array
            type: object
            x-kubernetes-validations:
            - message: >-
                give source, types and sink (v1alpha2), or source_id, event_type and
                event_type_version (v1alpha1)
              rule: >-
                (has(self.source) && has(self.types) && has(self.sink)) || (has(self.source_id)
                && has(self.event_type) && has(self.event_type_version))
            - message: the fields of v1alpha1 and v1alpha2 cannot be mixed
              rule: "!(has(self.source) || has(self.types) || has(self.sink) || has(self.typeMatching) || has(self.config)) || !(has(self.source_id) || has(self.event_type) || has(self.event_type_version) || has(self.endpoint) || has(self.max_inflight) || has(self.push_request_timeout_ms))"
            - message: >-
                a Subscription cannot change between v1alpha1 and v1alpha2, as its waiting
                events would not follow; add one under another name, and delete this one when none
                wait
              rule: has(self.types) == has(oldSelf.types)
          status:
            description: Whether events are delivered, and if not, why.
            nullable: true
            properties:
              backend:
                description: "v1alpha2: what serves the types."
                nullable: true
                properties:
                  types:
                    description: One for each type that an event can match.
                    items:
                      description: What holds the backlog of one type.
                      properties:
                        consumerName:
                          description: >-
                            The name that Kyma gives its consumer. The name of the type's Knative
                            Subscription ends in it.
                          type: string
                        originalType:
                          description: The type as the spec has it.
                          type: string
                      required:
                      - consumerName
                      - originalType
                      type: object
                    type: array
                type: object
              conditions:
                description: |-
                  v1alpha1 has `events-activated`, `kn-subscription-ready` and `is-ready`; v1alpha2 has `Subscription spec valid`
                  and `Subscription active`. Both can have `Delivering`, `AllDelivered`, `HasSpace` and `OptionsSupported`.
                items:
                  description: One aspect of a Subscription's state.
                  properties:
                    lastTransitionTime:
                      description: "v1alpha2: when the status last changed."
                      format: date-time
                      nullable: true
                      type: string
                    last_transition_time:
                      description: "v1alpha1: when the status last changed."
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why it does not hold, in full.
                      type: string
                    reason:
                      description: Why it does not hold, in short.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that the conditions speak of.
                format: int64
                nullable: true
                type: integer
              ready:
                description: "v1alpha2: whether an event of each type would be handed to the sink."
                nullable: true
                type: boolean
              types:
                description: "v1alpha2: the types, as they are matched. Empty while the spec is invalid."
                items:
                  description: One of the spec's types.
                  properties:
                    cleanType:
                      description: The type after cleaning.
                      type: string
                    originalType:
                      description: The type as the spec has it.
                      type: string
                  required:
                  - cleanType
                  - originalType
                  type: object
                nullable: true
                type: array
            type: object
        required:
        - spec
        title: SubscriptionResource
        type: object
    served: true
    storage: false
    subresources:
      status: {}
