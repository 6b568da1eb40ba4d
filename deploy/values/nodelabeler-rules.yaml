# Values for the nodelabeler chart: one label for every Node, and three rules.
labels:
  example.com/team: platform
rules:
  - match:
      name: '^gpu-(?<rack>r\d+)-'
    labels:
      node-role.kubernetes.io/gpu: ""
      example.com/rack: $rack
  - selector: x-kubernetes.io/distribution in (amzn2, amzn2023)
    match:
      kernelVersion: '^(\d+\.\d+)'
    labels:
      example.com/kernel: $1
  - where:
      capacity: {nvidia.com/gpu: ">=4", memory: ">256Gi"}
      kubeletVersion: ">=1.30"
    labels:
      example.com/tier: training
