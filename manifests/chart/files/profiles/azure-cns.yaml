# Azure CNS requests IP addresses by applying the NodeNetworkConfig that has its node's name. In some modes it also
# creates a NodeInfo. It does not write its Node.
source: {repository: Azure/azure-container-networking, release: v1.8.12, commit: 317afc74}
tested: read
reach: {before: others, after: node}
images:
  - azure-cns
serviceAccount: {namespace: kube-system, name: azure-cns}
objects:
  resources:
    nodeinfo.multitenancy.acn.azure.com: {nodeField: metadata.name}
    nodenetworkconfigs.acn.azure.com: {nodeField: metadata.name}
