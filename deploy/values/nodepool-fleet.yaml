# Values for the nodepool chart on a large fleet: every NoExecute taint is staged and drained, and
# kubelets cannot change their pool.
rollout:
  batch: 10%
  interval: 5m
  drain: true
admission:
  protectNodes: true
  taintAtRegistration: true
