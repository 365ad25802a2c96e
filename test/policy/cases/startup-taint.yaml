# The sidecar may remove the startup taint, and may make no other change to the taints.
values:
  startupTaint: {key: nodeward.io/driver-not-ready}
users: [sidecar]
history:
  - merge:
      spec:
        taints:
          - &a {key: a, effect: NoSchedule}
          - &startup {key: nodeward.io/driver-not-ready, effect: NoSchedule}
          - &b {key: b, effect: NoExecute, timeAdded: "2026-01-01T00:00:00Z"}
cases:
  - {name: removes it, merge: {spec: {taints: [*a, *b]}}, rule: pass}
  - name: removes it as the last
    history: [{merge: {spec: {taints: [*startup]}}}]
    merge: {spec: {taints: null}}
    rule: pass
  - {name: removes all, merge: {spec: {taints: null}}, rule: spec}
  - {name: removes another too, merge: {spec: {taints: [*a]}}, rule: spec}
  - {name: removes another instead, merge: {spec: {taints: [*a, *startup]}}, rule: spec}
  - {name: reorders the others, merge: {spec: {taints: [*b, *a]}}, rule: spec}
  - {name: adds another, merge: {spec: {taints: [*a, *b, {key: c, effect: NoSchedule}]}}, rule: spec}
  - {name: changes an effect, merge: {spec: {taints: [{key: a, effect: NoExecute}, *b]}}, rule: spec}
  - name: changes a time
    merge: {spec: {taints: [*a, {key: b, effect: NoExecute, timeAdded: "2027-01-01T00:00:00Z"}]}}
    rule: spec
  - {name: cordons as well, merge: {spec: {unschedulable: true, taints: [*a, *b]}}, rule: spec}
  - name: puts it back
    history: [{merge: {spec: {taints: [*a]}}}]
    merge: {spec: {taints: [*a, *startup]}}
    rule: spec
