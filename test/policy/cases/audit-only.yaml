# auditOnly turns enforcement off for agents and for unlisted pods, but not for the CSI driver.
values:
  auditOnly: true
  unlisted: {action: enforce}
  agents: {kured: {profile: kured, action: enforce}}
cases:
  - name: stops restricting agents
    users: [kube-system/kured, tools/new]
    target: other
    merge: &cordon {spec: {unschedulable: true}}
    rule: pass
  - name: still restricts the driver and the sidecar
    users: [sidecar, driver]
    target: other
    merge: *cordon
    rule: own-node
