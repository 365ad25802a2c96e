# These requests are modelled on the agent's internal/runners/metrics_exporter.go.
user: topolvm-system/topolvm-node
cases:
  - name: publishes capacity, and adds its finalizer
    node: {metadata: {finalizers: [example.com/other]}}
    merge:
      metadata:
        annotations: {capacity.topolvm.io/00default: "1073741824", capacity.topolvm.io/ssd: "1073741824"}
        finalizers: [example.com/other, topolvm.io/node]
  - name: does so with useLegacy
    merge: {metadata: {annotations: {capacity.topolvm.cybozu.com/ssd: "1"}, finalizers: [topolvm.cybozu.com/node]}}
objects:
  - name: adds its finalizer
    resource: logicalvolumes.topolvm.io
    object: &volume {spec: {nodeName: $NODE}}
    merge: {metadata: {finalizers: [topolvm.io/logicalvolume]}}
  - name: reports a volume
    resource: logicalvolumes.topolvm.io
    object: *volume
    subresource: status
    update: {status: {volumeID: a}}
  - name: reports a legacy volume
    resource: logicalvolumes.topolvm.cybozu.com
    object: *volume
    subresource: status
    update: {status: {volumeID: a}}
