values:
  auditOnly: true
  unlisted: {action: enforce}
  agents: {kured: {profile: kured, action: enforce}}
cases:
  - {name: lets agents go, users: [kube-system/kured, tools/new], target: other, merge: &cordon {spec: {unschedulable: true}}, rule: pass}
  - {name: holds the chart's own grants, users: [sidecar, driver], target: other, merge: *cordon, rule: own-node}
