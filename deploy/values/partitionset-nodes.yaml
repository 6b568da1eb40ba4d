# Nodes are the Shards. deploy/examples/partitionset.yaml needs this.
shards:
  resource: nodes
