# Canal runs Calico and flannel in one pod, with one service account.
source: {repository: projectcalico/calico, release: v3.32.1, commit: 0ca9d1b9}
tested: read
reach: {before: others, after: others}
serviceAccount: {namespace: kube-system, name: canal}
includes: [calico-node, flannel]
