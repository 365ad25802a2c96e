# Annotates its node's pods, by an update of their status. It only reads the network definitions that its role lets it write.
# This is for the thick plugin, and for the thin one while that has a copy of its pod's token.
source: {repository: k8snetworkplumbingwg/multus-cni, release: v4.3.0, commit: db307415}
tested: read
images:
  - multus-cni
  - hardened-multus-cni
  - hardened-multus-thick
serviceAccount: {namespace: kube-system, name: multus}
objects:
  resources:
    pods: {nodeField: spec.nodeName}
    "*.k8s.cni.cncf.io": {deny: true}
