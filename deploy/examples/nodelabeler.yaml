# Stand-in Nodes, for a test cluster without kubelets. A real cluster has its own.
# deploy/values/nodelabeler-rules.yaml has the labels and rules that go with them.
apiVersion: v1
kind: Node
metadata:
  name: gpu-r7-01
status:
  capacity:
    nvidia.com/gpu: "8"
    memory: 1Ti
  nodeInfo:
    osImage: Ubuntu 24.04.3 LTS
    kubeletVersion: v1.34.1
    kernelVersion: 6.8.0-85-generic
---
apiVersion: v1
kind: Node
metadata:
  name: web-01
status:
  nodeInfo:
    osImage: Amazon Linux 2023.9.20251014
    kernelVersion: 6.12.46-66.121.amzn2023.x86_64
