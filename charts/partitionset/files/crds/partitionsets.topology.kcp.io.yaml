# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: partitionsets.topology.kcp.io
spec:
  group: topology.kcp.io
  names:
    categories:
    - kcp
    kind: PartitionSet
    plural: partitionsets
    singular: partitionset
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.count
      name: Count
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A PartitionSet keeps one Partition for each combination of label values among
          its Shards.
        properties:
          spec:
            description: Which Shards to group, and by what.
            properties:
              dimensions:
                description: The label keys to group by. A Shard that lacks one of them is skipped.
                items:
                  type: string
                type: array
              shardSelector:
                description: The Shards to group. Absent or empty selects all of them.
                properties:
                  matchExpressions:
                    description: Requirements that a Shard must all meet. Each Partition repeats them.
                    items:
                      properties:
                        key:
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that a Shard must have. Each Partition repeats them.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a label key, such as region or topology.kubernetes.io/region
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
                x-kubernetes-map-type: atomic
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last found.
            nullable: true
            properties:
              conditions:
                description: >-
                  PartitionSetValid, PartitionsReady and Ready; also Stalled and Contested while
                  they are true.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The cause, for people.
                      nullable: true
                      type: string
                    reason:
                      description: The cause in one word, for programs.
                      nullable: true
                      type: string
                    severity:
                      description: How much it matters that the status is False.
                      nullable: true
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Which aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              count:
                description: How many of the wanted Partitions are in place. Absent means none.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: >-
                  The generation that this status describes. It is -1 until a controller has seen
                  the set.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: PartitionSetKind
        type: object
    served: true
    storage: true
    subresources:
      status: {}
