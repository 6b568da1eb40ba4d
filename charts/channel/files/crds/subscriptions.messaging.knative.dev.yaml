# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subscriptions.messaging.knative.dev
spec:
  group: messaging.knative.dev
  names:
    categories:
    - all
    - knative
    - messaging
    kind: Subscription
    plural: subscriptions
    shortNames:
    - sub
    singular: subscription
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
    name: v1
    schema:
      openAPIV3Schema:
        description: A Subscription sends the events of a channel to a subscriber.
        properties:
          spec:
            description: Which channel to subscribe to, and where its events go.
            properties:
              channel:
                description: A channel in this namespace. It cannot be changed.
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
                x-kubernetes-validations:
                - message: channel is immutable
                  rule: self == oldSelf
              delivery:
                description: What to do when a delivery fails. Without it the channel's settings apply.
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
              reply:
                description: Receives the events that the subscriber answers with.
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
              subscriber:
                description: Receives the events.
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
            - channel
            - subscriber
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the binder last saw of a subscription.
            properties:
              auth:
                description: The identity as which its events are sent.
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
              physicalSubscription:
                description: What the destinations resolved to.
                properties:
                  deadLetterSinkAudience:
                    description: The OIDC audience of the dead-letter sink.
                    type: string
                  deadLetterSinkCACerts:
                    description: The certificate authorities of the dead-letter sink.
                    type: string
                  deadLetterSinkUri:
                    description: The URL of the dead-letter sink.
                    type: string
                  replyAudience:
                    description: The OIDC audience of the URL for replies.
                    type: string
                  replyCACerts:
                    description: The certificate authorities of the URL for replies.
                    type: string
                  replyUri:
                    description: The URL for replies.
                    type: string
                  subscriberAudience:
                    description: The OIDC audience of the subscriber.
                    type: string
                  subscriberCACerts:
                    description: The certificate authorities of the subscriber.
                    type: string
                  subscriberUri:
                    description: The URL of the subscriber.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: Subscription
        type: object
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
        description: A Subscription sends the events of a channel to a subscriber.
        properties:
          spec:
            description: Which channel to subscribe to, and where its events go.
            properties:
              channel:
                description: A channel in this namespace. It cannot be changed.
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
                x-kubernetes-validations:
                - message: channel is immutable
                  rule: self == oldSelf
              delivery:
                description: What to do when a delivery fails. Without it the channel's settings apply.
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
              reply:
                description: Receives the events that the subscriber answers with.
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
              subscriber:
                description: Receives the events.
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
            - channel
            - subscriber
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the binder last saw of a subscription.
            properties:
              auth:
                description: The identity as which its events are sent.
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
              physicalSubscription:
                description: What the destinations resolved to.
                properties:
                  deadLetterSinkAudience:
                    description: The OIDC audience of the dead-letter sink.
                    type: string
                  deadLetterSinkCACerts:
                    description: The certificate authorities of the dead-letter sink.
                    type: string
                  deadLetterSinkUri:
                    description: The URL of the dead-letter sink.
                    type: string
                  replyAudience:
                    description: The OIDC audience of the URL for replies.
                    type: string
                  replyCACerts:
                    description: The certificate authorities of the URL for replies.
                    type: string
                  replyUri:
                    description: The URL for replies.
                    type: string
                  subscriberAudience:
                    description: The OIDC audience of the subscriber.
                    type: string
                  subscriberCACerts:
                    description: The certificate authorities of the subscriber.
                    type: string
                  subscriberUri:
                    description: The URL of the subscriber.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: Subscription
        type: object
    served: true
    storage: false
    subresources:
      status: {}
