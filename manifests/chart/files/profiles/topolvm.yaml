# Publishes the free space of each device class, and adds a finalizer, by merge patch.
source: {repository: topolvm/topolvm, release: main, commit: 83e3dcee}
tested: run
images:
  - topolvm-with-sidecar
  - topolvm
serviceAccount: {namespace: topolvm-system, name: topolvm-node}
allow:
  # Each key ends in a device class. The second domain is that of useLegacy.
  annotations: [capacity.topolvm.io/*, capacity.topolvm.cybozu.com/*]
  finalizers: [topolvm.io/node, topolvm.cybozu.com/node]
objects:
  resources:
    logicalvolumes.topolvm.io: {nodeField: spec.nodeName}
    logicalvolumes.topolvm.cybozu.com: {nodeField: spec.nodeName}
