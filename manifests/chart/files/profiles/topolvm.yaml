# topolvm-node publishes the free space of each device class in annotations, and adds a finalizer to its Node. It uses a
# merge patch.
source: {repository: topolvm/topolvm, release: main, commit: 83e3dcee}
tested: run
reach: {before: others, after: node}
images:
  - topolvm-with-sidecar
  - topolvm
serviceAccount: {namespace: topolvm-system, name: topolvm-node}
allow:
  # These are prefixes, because each key ends in a device class. TopoLVM uses the second domain with useLegacy.
  annotations: [capacity.topolvm.io/*, capacity.topolvm.cybozu.com/*]
  finalizers: [topolvm.io/node, topolvm.cybozu.com/node]
objects:
  resources:
    logicalvolumes.topolvm.io: {nodeField: spec.nodeName}
    logicalvolumes.topolvm.cybozu.com: {nodeField: spec.nodeName}
