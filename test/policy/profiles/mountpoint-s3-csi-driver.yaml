# These requests are modelled on the agent's pkg/driver/node/taint.go.
user: kube-system/s3-csi-driver-sa
cases:
  - name: removes its taint
    history:
      - merge:
          spec:
            taints: &all
              - &own {key: s3.csi.aws.com/agent-not-ready, effect: NoExecute}
              - &other {key: other, value: a, effect: NoSchedule}
    jsonPatch: [{op: test, path: /spec/taints, value: *all}, {op: replace, path: /spec/taints, value: [*other]}]
  - name: removes the last taint
    history: [{merge: {spec: {taints: [*own]}}}]
    jsonPatch: [{op: test, path: /spec/taints, value: [*own]}, {op: replace, path: /spec/taints, value: null}]
