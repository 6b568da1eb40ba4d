# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    duck.knative.dev/addressable: "true"
  name: topics.pubsub.cloud.google.com
spec:
  group: pubsub.cloud.google.com
  names:
    categories:
    - all
    - knative
    - pubsub
    kind: Topic
    plural: topics
    singular: topic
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
          A Topic keeps a topic on the broker, and gives it an address that takes
          CloudEvents.
        properties:
          spec:
            description: Which topic of the broker is meant, and whether to create and delete it.
            properties:
              deduplicationWindow:
                description: >-
                  For how long an event with the source and id of a stored one is accepted and
                  left out, such as 10m.
                minLength: 2
                pattern: ^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$
                type: string
              googleServiceAccount:
                description: "For Pub/Sub: the Google service account to act as, through workload identity."
                pattern: ^([a-z][a-z0-9-]{5,29}@[a-z][a-z0-9-]{5,29}\.iam\.gserviceaccount\.com)?$
                type: string
              maxSize:
                description: >-
                  The most that the topic may hold, such as 64Mi. It can only lower the
                  controller's limit.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    expected a whole number above zero, with a unit or none, such as 65536, 500k or
                    64Mi
                  rule: "type(self) == int ? self > 0 : self.matches('^[1-9]([0-9]{0,17}|[0-9]{0,5} ?([kKMG]|[KMGT]i)B?)$')"
              orderingKey:
                description: "For Pub/Sub: the attribute whose value becomes each message's ordering key. It cannot be changed."
                maxLength: 64
                pattern: ^[a-z0-9]+$
                type: string
              project:
                description: "For Pub/Sub: the Google Cloud project. It cannot be changed."
                type: string
              propagationPolicy:
                description: >-
                  Whether the topic is created and deleted with this object. The default is
                  CreateNoDelete.
                enum:
                - CreateDelete
                - CreateNoDelete
                - NoCreateNoDelete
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
              topic:
                description: The topic's id on the broker. It cannot be changed.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: topic is immutable
                  rule: self == oldSelf
            required:
            - topic
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw of a topic.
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
                description: The broker on which the topic was found or made.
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
              topicId:
                description: The topic's id on that broker.
                type: string
            type: object
        required:
        - spec
        title: Topic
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
          A Topic keeps a topic on the broker, and gives it an address that takes
          CloudEvents.
        properties:
          spec:
            description: Which topic of the broker is meant, and whether to create and delete it.
            properties:
              deduplicationWindow:
                description: >-
                  For how long an event with the source and id of a stored one is accepted and
                  left out, such as 10m.
                minLength: 2
                pattern: ^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$
                type: string
              googleServiceAccount:
                description: "For Pub/Sub: the Google service account to act as, through workload identity."
                pattern: ^([a-z][a-z0-9-]{5,29}@[a-z][a-z0-9-]{5,29}\.iam\.gserviceaccount\.com)?$
                type: string
              maxSize:
                description: >-
                  The most that the topic may hold, such as 64Mi. It can only lower the
                  controller's limit.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    expected a whole number above zero, with a unit or none, such as 65536, 500k or
                    64Mi
                  rule: "type(self) == int ? self > 0 : self.matches('^[1-9]([0-9]{0,17}|[0-9]{0,5} ?([kKMG]|[KMGT]i)B?)$')"
              orderingKey:
                description: "For Pub/Sub: the attribute whose value becomes each message's ordering key. It cannot be changed."
                maxLength: 64
                pattern: ^[a-z0-9]+$
                type: string
              project:
                description: "For Pub/Sub: the Google Cloud project. It cannot be changed."
                type: string
              propagationPolicy:
                description: >-
                  Whether the topic is created and deleted with this object. The default is
                  CreateNoDelete.
                enum:
                - CreateDelete
                - CreateNoDelete
                - NoCreateNoDelete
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
              topic:
                description: The topic's id on the broker. It cannot be changed.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: topic is immutable
                  rule: self == oldSelf
            required:
            - topic
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw of a topic.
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
                description: The broker on which the topic was found or made.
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
              topicId:
                description: The topic's id on that broker.
                type: string
            type: object
        required:
        - spec
        title: Topic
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
