apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [10.244.0.1]
clusterDomain: cluster.local
resolvConf: ""
# Open to anyone, which is fit only for a network that nothing else can reach.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
oomScoreAdj: 0
failSwapOn: false
volumePluginDir: /run/volume-plugins
# A full disk must not evict pods, or delete images that cannot be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
