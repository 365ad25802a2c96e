# `unlisted` restricts every pod whose service account the values do not list.
values:
  unlisted: {action: enforce, except: [kube-system/autoscaler, "system:serviceaccount:kube-system:other"]}
  agents:
    kured: {profile: kured, action: enforce}
    audited: {serviceAccount: {namespace: tools, name: audited}, action: audit}
users: [tools/new]
cases:
  - {name: labels its Node, merge: &label {metadata: {labels: {example.com/a: b}}}, rule: pass}
  - {name: labels another Node, target: other, merge: *label, rule: own-node, message: "tools:new"}
  - {name: cordons, merge: &cordon {spec: {unschedulable: true}}, rule: spec}
  - {name: starts a FUSE pod, merge: {metadata: {labels: {fluid.io/f-a: "true"}}}, rule: label-key}
  - {name: deletes its Node, verb: delete, rule: operation}
  - {name: has a token that belongs to no pod, unbound: true, target: other, merge: *cordon, rule: pass}
  - name: is exempt
    users: [kube-system/autoscaler, kube-system/other, tools/audited]
    target: other
    merge: *cordon
    rule: pass
  - {name: is a kubelet, users: [kubelet], merge: *cordon, rule: pass}
  - {name: keeps its own profile, users: [kube-system/kured], merge: *cordon, rule: pass}
  - {name: gains nothing from unlisted, users: [kube-system/kured, driver], merge: *label, rule: label-key}
