# The worker publishes its node's features in a NodeFeature. NFD's master then labels whichever Node that object's label
# names, so the label must be restricted as well as the object's name.
source: {repository: kubernetes-sigs/node-feature-discovery, release: v0.19.0, commit: 45d276ed}
tested: run
reach: {before: others, after: node}
images:
  - node-feature-discovery
serviceAccount: {namespace: node-feature-discovery, name: node-feature-discovery-worker}
# The name above is that of a Helm release called node-feature-discovery. These are from NFD's documented installs, with
# Helm and with Kustomize.
otherServiceAccountNames: [nfd-node-feature-discovery-worker, nfd-worker]
objects:
  resources:
    nodefeatures.nfd.k8s-sigs.io: {nodeField: metadata.name, nodeLabel: nfd.node.kubernetes.io/node-name}
