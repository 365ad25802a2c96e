# Multus annotates the pods on its node with an update of their status. Its role also lets it write network definitions,
# but it only reads them, so those writes are denied.
#
# This profile fits the thick plugin. It fits the thin plugin only while that uses a copy of its pod's token.
source: {repository: k8snetworkplumbingwg/multus-cni, release: v4.3.0, commit: db307415}
tested: read
reach: {before: cluster, after: node}
images:
  - multus-cni
  - hardened-multus-cni
  - hardened-multus-thick
serviceAccount: {namespace: kube-system, name: multus}
objects:
  resources:
    pods: {nodeField: spec.nodeName}
    "*.k8s.cni.cncf.io": {deny: true}
