# These requests are modelled on the agent's pkg/node/node.go.
user: kube-system/aws-node-termination-handler
cases:
  - {name: cordons, strategic: &cordon {spec: {unschedulable: true}}, alsoBy: [kured]}
  - {name: uncordons, history: [{merge: *cordon}], strategic: {spec: {unschedulable: null}}, alsoBy: [kured]}
  - {name: notes the event, strategic: {metadata: {labels: {aws-node-termination-handler/event-id: a}}}}
  - {name: notes the time, strategic: {metadata: {labels: {aws-node-termination-handler/action-time: "1790000000"}}}}
  - name: notes the action
    strategic: &action {metadata: {labels: {aws-node-termination-handler/action: UncordonAfterReboot}}}
  - name: removes a label
    history: [{merge: *action}]
    jsonPatch: [{op: remove, path: /metadata/labels/aws-node-termination-handler~1action}]
  - name: leaves the load balancers
    strategic:
      metadata: {labels: {node.kubernetes.io/exclude-from-external-load-balancers: aws-node-termination-handler}}
  - name: adds its taints
    update: &tainted
      spec:
        taints:
          - &unready {key: node.kubernetes.io/not-ready, effect: NoSchedule}
          - {key: aws-node-termination-handler/spot-itn, value: a, effect: NoSchedule}
          - {key: aws-node-termination-handler/scheduled-maintenance, value: a, effect: NoSchedule}
          - {key: aws-node-termination-handler/asg-lifecycle-termination, value: a, effect: NoSchedule}
          - {key: aws-node-termination-handler/rebalance-recommendation, value: a, effect: NoSchedule}
  - {name: removes its taints, history: [{merge: *tainted}], update: {spec: {taints: [*unready]}}}
  - name: goes out of service
    update:
      spec: {taints: [*unready, {key: node.kubernetes.io/out-of-service, value: nodeshutdown, effect: NoExecute}]}
