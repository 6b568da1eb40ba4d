# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: eventpolicies.eventing.knative.dev
spec:
  group: eventing.knative.dev
  names:
    categories:
    - all
    - knative
    - eventing
    kind: EventPolicy
    plural: eventpolicies
    singular: eventpolicy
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
        description: An EventPolicy names the callers that may send events to Channels and Topics.
        properties:
          spec:
            description: Who may send which events to which objects of this namespace.
            properties:
              filters:
                description: Filters that their events must all pass.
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
              from:
                description: The callers that may send.
                items:
                  description: One caller, or several.
                  properties:
                    ref:
                      description: >-
                        A Subscription, or another object that names its ServiceAccounts in
                        `status.auth`.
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
                    sub:
                      description: >-
                        A token's subject, such as `system:serviceaccount:shop:checkout`. A final `*`
                        makes it a prefix.
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set either ref or sub
                    rule: has(self.ref) != has(self.sub)
                type: array
              to:
                description: "The objects that the policy is for. Without any: all in this namespace."
                items:
                  description: One object, or those with some labels.
                  properties:
                    ref:
                      description: One object.
                      properties:
                        apiVersion:
                          description: The object's API group and version. Only the group is compared.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    selector:
                      description: The objects with these labels.
                      properties:
                        apiVersion:
                          description: The objects' API group and version. Only the group is compared.
                          type: string
                        kind:
                          description: The objects' kind.
                          type: string
                        matchExpressions:
                          description: Requirements that their labels must meet.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that they must have.
                          type: object
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set either ref or selector
                    rule: has(self.ref) != has(self.selector)
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the binder last saw of a policy.
            properties:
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
              from:
                description: The subjects that `spec.from` stands for.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: EventPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
