# Publishes its address and its tunnel's data, and sets a condition, by patches of status.
source: {repository: flannel-io/flannel, release: v0.28.9, commit: 5cd0d526}
tested: run
images:
  - flannel
  - hardened-flannel
serviceAccount: {namespace: kube-flannel, name: flannel}
allow:
  # Exact keys, since public-ip-overwrite and others with this prefix are the administrator's.
  annotations:
    - flannel.alpha.coreos.com/backend-data
    - flannel.alpha.coreos.com/backend-v6-data
    - flannel.alpha.coreos.com/backend-type
    - flannel.alpha.coreos.com/kube-subnet-manager
    - flannel.alpha.coreos.com/public-ip
    - flannel.alpha.coreos.com/public-ipv6
  conditions: [NetworkUnavailable]
