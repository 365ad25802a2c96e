# The speaker watches the Secrets of its namespace, and reports what it announces in status objects.
source: {repository: metallb/metallb, release: main, commit: "7938d3f89"}
tested: read
reach: {before: cluster, after: cluster}
images:
  - metallb/speaker
serviceAccount: {namespace: metallb-system, name: speaker}
needs:
  - resources: [secrets]
    because: MetalLB's speaker watches the Secrets of its namespace for the passwords of BGP sessions.
  - resources: ["*.metallb.io"]
    because: MetalLB's speakers share the state of their announcements by design.
