# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shards.core.kcp.io
spec:
  group: core.kcp.io
  names:
    categories:
    - kcp
    kind: Shard
    plural: shards
    singular: shard
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels['region']
      name: Region
      type: string
    - jsonPath: .spec.baseURL
      name: URL
      type: string
    - jsonPath: .spec.externalURL
      name: External URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Shard is one server of a fleet. PartitionSets group Shards by their labels.
        properties:
          spec:
            description: Where the Shard is reached. Grouping reads none of this.
            properties:
              baseURL:
                description: The URL for direct connections.
                format: uri
                minLength: 1
                type: string
              externalURL:
                description: The URL that users see.
                format: uri
                minLength: 1
                nullable: true
                type: string
              virtualWorkspaceURL:
                description: The URL of its virtual workspaces.
                format: uri
                minLength: 1
                nullable: true
                type: string
            required:
            - baseURL
            type: object
          status:
            description: The Shard's state, as whoever runs it reports it.
            nullable: true
            properties:
              capacity:
                additionalProperties:
                  description: >-
                    IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                    YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                    This allows you to have, for example, a JSON field that can accept a name or number.
                  x-kubernetes-int-or-string: true
                description: How much of each resource it offers.
                nullable: true
                type: object
              conditions:
                description: Its health.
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
                nullable: true
                type: array
            type: object
        title: ShardKind
        type: object
    served: true
    storage: true
    subresources:
      status: {}
