# Only kube-router's allocator of load balancer addresses writes anything. It is off by default.
source: {repository: cloudnativelabs/kube-router, release: v2.11.1, commit: "61066dc6"}
tested: read
reach: {before: others, after: node}
images:
  - kube-router
serviceAccount: {namespace: kube-system, name: kube-router}
fixes:
  - resources: [leases.coordination.k8s.io, services/status]
    objects: {deny: true}
    cost: >-
      With the flag --run-loadbalancer, Services of the type LoadBalancer no longer get an address. Nothing stops
      without that flag.
    checkedWith: the manifests of v2.11.1
