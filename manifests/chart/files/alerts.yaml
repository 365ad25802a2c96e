groups:
  - name: nodeward
    rules:
      - alert: NodewardPolicyNotEnforced
        expr: count(nodeward_policy_enforced == 0) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: nodeward's token is not known to be confined on {{ $value }} nodes. Run `nodeward check`.
      - alert: NodewardWritesFailing
        # Refusals by a restriction are the administrator's will, and do not count.
        expr: |-
          sum without (result) (rate(nodeward_writes_total{result="error"}[5m])) > 0
          or sum without (front, code) (rate(nodeward_calls_total{code=~"Unavailable|DeadlineExceeded|Internal"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: nodeward cannot label Node {{ $labels.node }}, so new volumes do not mount there. Read its log.
      - alert: NodewardLabelLost
        expr: increase(nodeward_labels_lost_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Pods on Node {{ $labels.node }} have lost their mounts. The Node's LabelLost Event names them.
      - alert: NodewardStartupTaintStuck
        expr: nodeward_startup_taint_present == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} still has the startup taint. nodeward's log there says why.
