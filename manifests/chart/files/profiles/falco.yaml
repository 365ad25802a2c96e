# The chart lets Falco update the ConfigMap that it mounts. Its driver loader once recorded its choice of driver there,
# but has only read the ConfigMap since the chart 4.8.3.
source: {repository: falcosecurity/falcoctl, release: v0.13.0, commit: "92e3d53f8"}
tested: read
reach: {before: cluster, after: node}
images:
  - falcosecurity/falco
  - falcosecurity/falco-no-driver
serviceAccount: {namespace: falco, name: falco}
fixes:
  # The value driver.kind=modern_ebpf also removes the permission, but Falco would then fail to start on older kernels.
  - resources: [configmaps]
    objects: {deny: true}
    cost: >-
      Nothing stops with the chart 4.8.3 or later. With an older chart, Falco can no longer choose its driver
      automatically.
    checkedWith: the chart falco 9.1.0
