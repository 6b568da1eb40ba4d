# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.apps.openyurt.io
spec:
  group: apps.openyurt.io
  names:
    categories:
    - yurt
    kind: NodePool
    plural: nodepools
    shortNames:
    - np
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.readyNodeNum
      name: ReadyNodes
      type: integer
    - jsonPath: .status.unreadyNodeNum
      name: NotReadyNodes
      type: integer
    - jsonPath: .status.syncedNodeNum
      name: SyncedNodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.leaderNum
      name: LeaderNodes
      type: integer
    - jsonPath: .status.leaderLastElectedTime
      name: LeaderElectionAge
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: "A group of Nodes: those whose label apps.openyurt.io/nodepool has the pool's name."
        properties:
          spec:
            default:
              type: Edge
            description: What the pool's members get.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: The annotations that every member gets.
                maxProperties: 512
                type: object
                x-kubernetes-validations:
                - message: a key is not a valid annotation key
                  messageExpression: "'%s is not a valid annotation key'.format([self.filter(k, !(k.lowerAscii().matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/') <= 253))[0]])"
                  rule: >-
                    self.all(k,
                    k.lowerAscii().matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                    k.indexOf('/') <= 253)
                - message: a key is reserved
                  messageExpression: "'%s is reserved'.format([self.filter(k, !(k != 'nodepool.openyurt.io/previous-attributes' && !('.' + k).contains('.quintet.internal/')))[0]])"
                  rule: >-
                    self.all(k, k != 'nodepool.openyurt.io/previous-attributes' && !('.' +
                    k).contains('.quintet.internal/'))
                - message: annotations must fit in 256 KiB
                  rule: self.map(k, size(k) + size(self[k])).sum() <= 262144
              enableLeaderElection:
                description: "For OpenYurt: whether the members elect hub leaders."
                type: boolean
              hostNetwork:
                description: >-
                  Whether the members do without a pod network. Only for Edge pools. It cannot
                  change.
                type: boolean
              interConnectivity:
                description: "For OpenYurt: whether the members can reach each other. It cannot change."
                type: boolean
              labels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: The labels that every member gets.
                maxProperties: 512
                type: object
                x-kubernetes-validations:
                - message: a key is not a valid label key
                  messageExpression: "'%s is not a valid label key'.format([self.filter(k, !(k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/') <= 253))[0]])"
                  rule: >-
                    self.all(k,
                    k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/')
                    <= 253)
                - message: a key is reserved
                  messageExpression: "'%s is reserved'.format([self.filter(k, !(!(k in ['apps.openyurt.io/nodepool', 'apps.openyurt.io/desired-nodepool', 'nodepool.openyurt.io/hostnetwork', 'kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os', 'beta.kubernetes.io/arch'])))[0]])"
                  rule: >-
                    self.all(k, !(k in ['apps.openyurt.io/nodepool',
                    'apps.openyurt.io/desired-nodepool', 'nodepool.openyurt.io/hostnetwork', 'kubernetes.io/hostname',
                    'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os',
                    'beta.kubernetes.io/arch']))
              leaderElectionStrategy:
                default: random
                description: "For OpenYurt: how hub leaders are chosen."
                enum:
                - random
                - mark
                type: string
              leaderNodeLabelSelector:
                additionalProperties:
                  type: string
                description: "For OpenYurt: the labels of the candidates under the strategy `mark`."
                type: object
              leaderReplicas:
                default: 1
                description: "For OpenYurt: how many hub leaders there are."
                format: int32
                type: integer
              poolScopeMetadata:
                default:
                - group: ""
                  resource: services
                  version: v1
                - group: discovery.k8s.io
                  resource: endpointslices
                  version: v1
                description: "For OpenYurt: the resources that hub leaders share with the pool."
                items:
                  properties:
                    group:
                      type: string
                    resource:
                      type: string
                    version:
                      type: string
                  required:
                  - group
                  - resource
                  - version
                  type: object
                type: array
              selector:
                description: Has no effect. Manifests for v1alpha1 may have it.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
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
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              taints:
                description: >-
                  The taints that every member gets. Of two with the same key and effect, the
                  first counts.
                items:
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate it. NoExecute evicts running ones.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: the key's prefix is too long
                        rule: self.indexOf('/') <= 253
                    timeAdded:
                      description: Copied to a member when the taint is added.
                      format: date-time
                      type: string
                    value:
                      description: The taint's value.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 512
                type: array
              type:
                default: Edge
                description: Where the members run. It cannot change.
                enum:
                - Edge
                - Cloud
                type: string
            type: object
            x-kubernetes-validations:
            - message: type cannot change
              rule: self.type == oldSelf.type
            - message: hostNetwork cannot change
              rule: >-
                (has(self.hostNetwork) && self.hostNetwork) == (has(oldSelf.hostNetwork) &&
                oldSelf.hostNetwork)
            - message: interConnectivity cannot change
              rule: >-
                (has(self.interConnectivity) && self.interConnectivity) ==
                (has(oldSelf.interConnectivity) && oldSelf.interConnectivity)
            - message: a Cloud pool cannot use hostNetwork
              rule: self.type != 'Cloud' || !(has(self.hostNetwork) && self.hostNetwork)
          status:
            default:
              observedGeneration: -1
            description: Who is in the pool, and whether they have what it asks for.
            properties:
              conditions:
                description: >-
                  Ready, Reconciling and Stalled, and those in which OpenYurt reports the
                  election.
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              leaderEndpoints:
                description: "Written by OpenYurt: the hub leaders."
                items:
                  properties:
                    address:
                      type: string
                    nodeName:
                      type: string
                  required:
                  - address
                  - nodeName
                  type: object
                type: array
              leaderLastElectedTime:
                description: "Written by OpenYurt: when they were elected."
                format: date-time
                type: string
              leaderNum:
                description: "Written by OpenYurt: how many hub leaders there are."
                format: int32
                type: integer
              nodes:
                description: The names of all members, sorted.
                items:
                  type: string
                type: array
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status describes. It is -1 until a controller has seen
                  the pool.
                format: int64
                type: integer
              readyNodeNum:
                description: How many members are Ready.
                format: int32
                type: integer
              recentTurns:
                description: >-
                  The Nodes whose turn in a rollout lies less than an interval back. Each still
                  counts against the batch.
                items:
                  properties:
                    node:
                      type: string
                    time:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                  required:
                  - node
                  - time
                  type: object
                type: array
              syncedNodeNum:
                description: How many members have all that the spec asks for.
                format: int32
                type: integer
              unreadyNodeNum:
                description: How many members are not.
                format: int32
                type: integer
            type: object
        title: NodePool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.readyNodeNum
      name: ReadyNodes
      type: integer
    - jsonPath: .status.unreadyNodeNum
      name: NotReadyNodes
      type: integer
    - jsonPath: .status.syncedNodeNum
      name: SyncedNodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.leaderNum
      name: LeaderNodes
      type: integer
    - jsonPath: .status.leaderLastElectedTime
      name: LeaderElectionAge
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: "A group of Nodes: those whose label apps.openyurt.io/nodepool has the pool's name."
        properties:
          spec:
            default:
              type: Edge
            description: What the pool's members get.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: The annotations that every member gets.
                maxProperties: 512
                type: object
                x-kubernetes-validations:
                - message: a key is not a valid annotation key
                  messageExpression: "'%s is not a valid annotation key'.format([self.filter(k, !(k.lowerAscii().matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/') <= 253))[0]])"
                  rule: >-
                    self.all(k,
                    k.lowerAscii().matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                    k.indexOf('/') <= 253)
                - message: a key is reserved
                  messageExpression: "'%s is reserved'.format([self.filter(k, !(k != 'nodepool.openyurt.io/previous-attributes' && !('.' + k).contains('.quintet.internal/')))[0]])"
                  rule: >-
                    self.all(k, k != 'nodepool.openyurt.io/previous-attributes' && !('.' +
                    k).contains('.quintet.internal/'))
                - message: annotations must fit in 256 KiB
                  rule: self.map(k, size(k) + size(self[k])).sum() <= 262144
              enableLeaderElection:
                description: "For OpenYurt: whether the members elect hub leaders."
                type: boolean
              hostNetwork:
                description: >-
                  Whether the members do without a pod network. Only for Edge pools. It cannot
                  change.
                type: boolean
              interConnectivity:
                description: "For OpenYurt: whether the members can reach each other. It cannot change."
                type: boolean
              labels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: The labels that every member gets.
                maxProperties: 512
                type: object
                x-kubernetes-validations:
                - message: a key is not a valid label key
                  messageExpression: "'%s is not a valid label key'.format([self.filter(k, !(k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/') <= 253))[0]])"
                  rule: >-
                    self.all(k,
                    k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/')
                    <= 253)
                - message: a key is reserved
                  messageExpression: "'%s is reserved'.format([self.filter(k, !(!(k in ['apps.openyurt.io/nodepool', 'apps.openyurt.io/desired-nodepool', 'nodepool.openyurt.io/hostnetwork', 'kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os', 'beta.kubernetes.io/arch'])))[0]])"
                  rule: >-
                    self.all(k, !(k in ['apps.openyurt.io/nodepool',
                    'apps.openyurt.io/desired-nodepool', 'nodepool.openyurt.io/hostnetwork', 'kubernetes.io/hostname',
                    'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os',
                    'beta.kubernetes.io/arch']))
              leaderElectionStrategy:
                default: random
                description: "For OpenYurt: how hub leaders are chosen."
                enum:
                - random
                - mark
                type: string
              leaderNodeLabelSelector:
                additionalProperties:
                  type: string
                description: "For OpenYurt: the labels of the candidates under the strategy `mark`."
                type: object
              leaderReplicas:
                default: 1
                description: "For OpenYurt: how many hub leaders there are."
                format: int32
                type: integer
              poolScopeMetadata:
                default:
                - group: ""
                  resource: services
                  version: v1
                - group: discovery.k8s.io
                  resource: endpointslices
                  version: v1
                description: "For OpenYurt: the resources that hub leaders share with the pool."
                items:
                  properties:
                    group:
                      type: string
                    resource:
                      type: string
                    version:
                      type: string
                  required:
                  - group
                  - resource
                  - version
                  type: object
                type: array
              selector:
                description: Has no effect. Manifests for v1alpha1 may have it.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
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
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              taints:
                description: >-
                  The taints that every member gets. Of two with the same key and effect, the
                  first counts.
                items:
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate it. NoExecute evicts running ones.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: the key's prefix is too long
                        rule: self.indexOf('/') <= 253
                    timeAdded:
                      description: Copied to a member when the taint is added.
                      format: date-time
                      type: string
                    value:
                      description: The taint's value.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 512
                type: array
              type:
                default: Edge
                description: Where the members run. It cannot change.
                enum:
                - Edge
                - Cloud
                type: string
            type: object
            x-kubernetes-validations:
            - message: type cannot change
              rule: self.type == oldSelf.type
            - message: hostNetwork cannot change
              rule: >-
                (has(self.hostNetwork) && self.hostNetwork) == (has(oldSelf.hostNetwork) &&
                oldSelf.hostNetwork)
            - message: interConnectivity cannot change
              rule: >-
                (has(self.interConnectivity) && self.interConnectivity) ==
                (has(oldSelf.interConnectivity) && oldSelf.interConnectivity)
            - message: a Cloud pool cannot use hostNetwork
              rule: self.type != 'Cloud' || !(has(self.hostNetwork) && self.hostNetwork)
          status:
            default:
              observedGeneration: -1
            description: Who is in the pool, and whether they have what it asks for.
            properties:
              conditions:
                description: >-
                  Ready, Reconciling and Stalled, and those in which OpenYurt reports the
                  election.
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              leaderEndpoints:
                description: "Written by OpenYurt: the hub leaders."
                items:
                  properties:
                    address:
                      type: string
                    nodeName:
                      type: string
                  required:
                  - address
                  - nodeName
                  type: object
                type: array
              leaderLastElectedTime:
                description: "Written by OpenYurt: when they were elected."
                format: date-time
                type: string
              leaderNum:
                description: "Written by OpenYurt: how many hub leaders there are."
                format: int32
                type: integer
              nodes:
                description: The names of all members, sorted.
                items:
                  type: string
                type: array
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status describes. It is -1 until a controller has seen
                  the pool.
                format: int64
                type: integer
              readyNodeNum:
                description: How many members are Ready.
                format: int32
                type: integer
              recentTurns:
                description: >-
                  The Nodes whose turn in a rollout lies less than an interval back. Each still
                  counts against the batch.
                items:
                  properties:
                    node:
                      type: string
                    time:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                  required:
                  - node
                  - time
                  type: object
                type: array
              syncedNodeNum:
                description: How many members have all that the spec asks for.
                format: int32
                type: integer
              unreadyNodeNum:
                description: How many members are not.
                format: int32
                type: integer
            type: object
        title: NodePool
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.readyNodeNum
      name: ReadyNodes
      type: integer
    - jsonPath: .status.unreadyNodeNum
      name: NotReadyNodes
      type: integer
    - jsonPath: .status.syncedNodeNum
      name: SyncedNodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.leaderNum
      name: LeaderNodes
      type: integer
    - jsonPath: .status.leaderLastElectedTime
      name: LeaderElectionAge
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A group of Nodes: those whose label apps.openyurt.io/nodepool has the pool's name."
        properties:
          spec:
            default:
              type: Edge
            description: What the pool's members get.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: The annotations that every member gets.
                maxProperties: 512
                type: object
                x-kubernetes-validations:
                - message: a key is not a valid annotation key
                  messageExpression: "'%s is not a valid annotation key'.format([self.filter(k, !(k.lowerAscii().matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/') <= 253))[0]])"
                  rule: >-
                    self.all(k,
                    k.lowerAscii().matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                    k.indexOf('/') <= 253)
                - message: a key is reserved
                  messageExpression: "'%s is reserved'.format([self.filter(k, !(k != 'nodepool.openyurt.io/previous-attributes' && !('.' + k).contains('.quintet.internal/')))[0]])"
                  rule: >-
                    self.all(k, k != 'nodepool.openyurt.io/previous-attributes' && !('.' +
                    k).contains('.quintet.internal/'))
                - message: annotations must fit in 256 KiB
                  rule: self.map(k, size(k) + size(self[k])).sum() <= 262144
              enableLeaderElection:
                description: "For OpenYurt: whether the members elect hub leaders."
                type: boolean
              hostNetwork:
                description: >-
                  Whether the members do without a pod network. Only for Edge pools. It cannot
                  change.
                type: boolean
              interConnectivity:
                description: "For OpenYurt: whether the members can reach each other. It cannot change."
                type: boolean
              labels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: The labels that every member gets.
                maxProperties: 512
                type: object
                x-kubernetes-validations:
                - message: a key is not a valid label key
                  messageExpression: "'%s is not a valid label key'.format([self.filter(k, !(k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/') <= 253))[0]])"
                  rule: >-
                    self.all(k,
                    k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && k.indexOf('/')
                    <= 253)
                - message: a key is reserved
                  messageExpression: "'%s is reserved'.format([self.filter(k, !(!(k in ['apps.openyurt.io/nodepool', 'apps.openyurt.io/desired-nodepool', 'nodepool.openyurt.io/hostnetwork', 'kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os', 'beta.kubernetes.io/arch'])))[0]])"
                  rule: >-
                    self.all(k, !(k in ['apps.openyurt.io/nodepool',
                    'apps.openyurt.io/desired-nodepool', 'nodepool.openyurt.io/hostnetwork', 'kubernetes.io/hostname',
                    'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os',
                    'beta.kubernetes.io/arch']))
              leaderElectionStrategy:
                default: random
                description: "For OpenYurt: how hub leaders are chosen."
                enum:
                - random
                - mark
                type: string
              leaderNodeLabelSelector:
                additionalProperties:
                  type: string
                description: "For OpenYurt: the labels of the candidates under the strategy `mark`."
                type: object
              leaderReplicas:
                default: 1
                description: "For OpenYurt: how many hub leaders there are."
                format: int32
                type: integer
              poolScopeMetadata:
                default:
                - group: ""
                  resource: services
                  version: v1
                - group: discovery.k8s.io
                  resource: endpointslices
                  version: v1
                description: "For OpenYurt: the resources that hub leaders share with the pool."
                items:
                  properties:
                    group:
                      type: string
                    resource:
                      type: string
                    version:
                      type: string
                  required:
                  - group
                  - resource
                  - version
                  type: object
                type: array
              selector:
                description: Has no effect. Manifests for v1alpha1 may have it.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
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
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              taints:
                description: >-
                  The taints that every member gets. Of two with the same key and effect, the
                  first counts.
                items:
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate it. NoExecute evicts running ones.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: the key's prefix is too long
                        rule: self.indexOf('/') <= 253
                    timeAdded:
                      description: Copied to a member when the taint is added.
                      format: date-time
                      type: string
                    value:
                      description: The taint's value.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 512
                type: array
              type:
                default: Edge
                description: Where the members run. It cannot change.
                enum:
                - Edge
                - Cloud
                type: string
            type: object
            x-kubernetes-validations:
            - message: type cannot change
              rule: self.type == oldSelf.type
            - message: hostNetwork cannot change
              rule: >-
                (has(self.hostNetwork) && self.hostNetwork) == (has(oldSelf.hostNetwork) &&
                oldSelf.hostNetwork)
            - message: interConnectivity cannot change
              rule: >-
                (has(self.interConnectivity) && self.interConnectivity) ==
                (has(oldSelf.interConnectivity) && oldSelf.interConnectivity)
            - message: a Cloud pool cannot use hostNetwork
              rule: self.type != 'Cloud' || !(has(self.hostNetwork) && self.hostNetwork)
          status:
            default:
              observedGeneration: -1
            description: Who is in the pool, and whether they have what it asks for.
            properties:
              conditions:
                description: >-
                  Ready, Reconciling and Stalled, and those in which OpenYurt reports the
                  election.
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              leaderEndpoints:
                description: "Written by OpenYurt: the hub leaders."
                items:
                  properties:
                    address:
                      type: string
                    nodeName:
                      type: string
                  required:
                  - address
                  - nodeName
                  type: object
                type: array
              leaderLastElectedTime:
                description: "Written by OpenYurt: when they were elected."
                format: date-time
                type: string
              leaderNum:
                description: "Written by OpenYurt: how many hub leaders there are."
                format: int32
                type: integer
              nodes:
                description: The names of all members, sorted.
                items:
                  type: string
                type: array
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status describes. It is -1 until a controller has seen
                  the pool.
                format: int64
                type: integer
              readyNodeNum:
                description: How many members are Ready.
                format: int32
                type: integer
              recentTurns:
                description: >-
                  The Nodes whose turn in a rollout lies less than an interval back. Each still
                  counts against the batch.
                items:
                  properties:
                    node:
                      type: string
                    time:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                  required:
                  - node
                  - time
                  type: object
                type: array
              syncedNodeNum:
                description: How many members have all that the spec asks for.
                format: int32
                type: integer
              unreadyNodeNum:
                description: How many members are not.
                format: int32
                type: integer
            type: object
        title: NodePool
        type: object
    served: true
    storage: false
    subresources:
      status: {}
