# flannel publishes its address and its tunnel's settings, and sets a condition. It uses patches of its Node's status.
source: {repository: flannel-io/flannel, release: v0.28.9, commit: 5cd0d526}
tested: run
reach: {before: others, after: node}
images:
  - flannel
  - hardened-flannel
serviceAccount: {namespace: kube-flannel, name: flannel}
allow:
  # These are exact keys and not a prefix, because only an administrator should set others such as public-ip-overwrite.
  annotations:
    - flannel.alpha.coreos.com/backend-data
    - flannel.alpha.coreos.com/backend-v6-data
    - flannel.alpha.coreos.com/backend-type
    - flannel.alpha.coreos.com/kube-subnet-manager
    - flannel.alpha.coreos.com/public-ip
    - flannel.alpha.coreos.com/public-ipv6
  conditions: [NetworkUnavailable]
