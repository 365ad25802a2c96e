# Asks for addresses by applying the NodeNetworkConfig of its node's name. It does not write its Node.
source: {repository: Azure/azure-container-networking, release: v1.8.12, commit: 317afc74}
tested: read
images:
  - azure-cns
serviceAccount: {namespace: kube-system, name: azure-cns}
objects:
  resources:
    nodenetworkconfigs.acn.azure.com: {nodeField: metadata.name}
