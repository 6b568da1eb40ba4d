# Splits Nodes by zone and instance type. Install the chart with deploy/values/partitionset-nodes.yaml.
apiVersion: topology.kcp.io/v1alpha1
kind: PartitionSet
metadata:
  name: workers
spec:
  dimensions:
    - topology.kubernetes.io/zone
    - node.kubernetes.io/instance-type
  shardSelector:
    matchExpressions:
      - key: node-role.kubernetes.io/control-plane
        operator: DoesNotExist
---
# Stand-ins for a cluster without such Nodes. On a real one, apply only the set above.
apiVersion: v1
kind: Node
metadata:
  name: zoned-1
  labels:
    topology.kubernetes.io/zone: eu-west-1a
    node.kubernetes.io/instance-type: m5.large
---
apiVersion: v1
kind: Node
metadata:
  name: zoned-2
  labels:
    topology.kubernetes.io/zone: eu-west-1a
    node.kubernetes.io/instance-type: m5.large
---
apiVersion: v1
kind: Node
metadata:
  name: zoned-3
  labels:
    topology.kubernetes.io/zone: eu-west-1a
    node.kubernetes.io/instance-type: g5.xlarge
---
apiVersion: v1
kind: Node
metadata:
  name: zoned-4
  labels:
    topology.kubernetes.io/zone: eu-west-1b
    node.kubernetes.io/instance-type: m5.large
