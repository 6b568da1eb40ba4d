# Values for the nodepool chart on a large fleet: there is time to notice a bad change, and Nodes have their
# start-up taints from the moment they register.
rollout:
  interval: 5m
admission:
  taintAtRegistration: true
