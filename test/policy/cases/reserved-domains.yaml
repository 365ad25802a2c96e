# A prefix of the driver's covers a key in a reserved domain only if it contains that whole domain.
values:
  driver:
    labels: {prefixes: [k, a, node.kubernetes.io, x.k8s.io/f-], keys: [kubernetes.io/role]}
  restrictions: {maxLabels: 1}
users: [sidecar]
node: {metadata: {labels: {kubernetes.io/hostname: a, kubernetes.io/os: linux}}}
cases:
  - {name: sets an ordinary key, merge: {metadata: {labels: {kind: "true"}}}, rule: pass}
  - name: sets a key whose domain only ends like a reserved one
    merge: {metadata: {labels: {a-k8s.io/x: "true"}}}
    rule: pass
  - name: sets a key whose domain only starts like a reserved one
    merge: {metadata: {labels: {kubernetes.io.example.com/x: "true"}}}
    rule: pass
  - {name: has a prefix with the whole domain, merge: {metadata: {labels: {node.kubernetes.io/x: "true"}}}, rule: pass}
  - {name: has a prefix with more than the domain, merge: {metadata: {labels: {x.k8s.io/f-a: "true"}}}, rule: pass}
  - {name: has the exact key, merge: {metadata: {labels: {kubernetes.io/role: "true"}}}, rule: pass}
  - name: sets the hostname
    merge: {metadata: {labels: {kubernetes.io/hostname: "true"}}}
    rule: label-key
    message: kubernetes.io/hostname
  - {name: removes the hostname, merge: {metadata: {labels: {kubernetes.io/hostname: null}}}, rule: label-key}
  - {name: sets a key under k8s.io, merge: {metadata: {labels: {k8s.io/x: "true"}}}, rule: label-key}
  - name: sets a key under a reserved subdomain
    merge: {metadata: {labels: {a.kubernetes.io/x: "true"}}}
    rule: label-key
  - {name: sets a key under nodeward.io, merge: {metadata: {labels: {a.nodeward.io/x: "true"}}}, rule: label-key}
  - name: exceeds the limit with a reserved key
    merge: {metadata: {labels: {kind: "true", node.kubernetes.io/x: "true"}}}
    rule: max-labels
