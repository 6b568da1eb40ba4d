# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subscriptions.eventing.kyma-project.io
spec:
  group: eventing.kyma-project.io
  names:
    kind: Subscription
    plural: subscriptions
    shortNames:
    - sub
    singular: subscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.source_id
      name: Source
      type: string
    - jsonPath: .spec.event_type
      name: Type
      type: string
    - jsonPath: .spec.event_type_version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="is-ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="is-ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Delivering")].status
      name: Delivering
      type: string
    - jsonPath: .spec.endpoint
      name: Endpoint
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Has the events of one source, type and version delivered to an endpoint.
        properties:
          spec:
            description: The events to receive, and where.
            properties:
              endpoint:
                description: The URL that events are posted to.
                maxLength: 512
                nullable: true
                pattern: ^(https?)://.+$
                type: string
              event_type:
                description: The type of the events, such as `order.created`.
                maxLength: 253
                minLength: 1
                pattern: >-
                  ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
              event_type_version:
                description: The version of the type, such as `v1`.
                maxLength: 4
                minLength: 1
                pattern: ^[a-zA-Z0-9]+$
                type: string
              include_subscription_name_header:
                description: Accepted for existing manifests. It has no effect.
                nullable: true
                type: boolean
              source_id:
                description: The source of the events. An EventActivation in this namespace must name it too.
                maxLength: 253
                minLength: 1
                pattern: >-
                  ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
            required:
            - event_type
            - event_type_version
            - source_id
            type: object
          status:
            description: Whether events are delivered, and if not, why.
            nullable: true
            properties:
              conditions:
                description: "`events-activated`, `kn-subscription-ready` and `is-ready`; also `Delivering`, where the channel reports it."
                items:
                  description: One aspect of a Subscription's state.
                  properties:
                    last_transition_time:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why it does not hold, in full.
                      type: string
                    reason:
                      description: Why it does not hold, in one word.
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
            type: object
        required:
        - spec
        title: SubscriptionResource
        type: object
    served: true
    storage: true
    subresources:
      status: {}
