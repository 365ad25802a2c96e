# These requests are modelled on the agent's cmd/kured/main.go and pkg/taints/taints.go.
user: kube-system/kured
cases:
  - {name: cordons, strategic: &cordon {spec: {unschedulable: true}}, alsoBy: [aws-node-termination-handler]}
  - name: uncordons
    history: [{merge: *cordon}]
    strategic: {spec: {unschedulable: null}}
    alsoBy: [aws-node-termination-handler]
  - name: annotates, with the whole Node as its patch
    wholeStrategic: &annotated
      metadata:
        annotations:
          weave.works/kured-reboot-in-progress: "2026-08-22T00:00:00Z"
          weave.works/kured-most-recent-reboot-needed: "2026-08-22T00:00:00Z"
  - name: removes an annotation
    history: [{merge: *annotated}]
    jsonPatch: [{op: remove, path: /metadata/annotations/weave.works~1kured-reboot-in-progress}]
  - name: adds its taint
    jsonPatch:
      - &add
        op: add
        path: /spec/taints/-
        value: &taint {key: weave.works/kured-node-reboot, effect: PreferNoSchedule}
  - name: adds the first taint
    history: [{merge: {spec: {taints: null}}}]
    jsonPatch: [{op: test, path: /spec, value: {}}, {op: add, path: /spec/taints, value: []}, *add]
  - name: removes its taint
    history: [{jsonPatch: [*add]}]
    jsonPatch: [{op: test, path: /spec/taints/1, value: *taint}, {op: remove, path: /spec/taints/1}]
objects:
  - name: takes the lock
    resource: daemonsets.apps
    object: &set
      spec:
        selector: {matchLabels: {app: a}}
        template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}
    update: {metadata: {annotations: {weave.works/kured-node-lock: '{"nodeID":"$NODE"}'}}}
    shared: true
  - name: rewrites its pods
    resource: daemonsets.apps
    object: *set
    update: {spec: {template: {spec: {hostPID: true}}}}
    rule: fields
  - name: deletes a pod
    resource: pods
    object: {spec: {nodeName: $NODE, containers: [{name: c, image: a}]}}
    verb: delete
