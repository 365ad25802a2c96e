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
      - alert: NodewardDown
        # A pod that cannot pull its image is a target too. The PodMonitor sets app.
        expr: up{app="nodeward"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: nodeward does not answer on Node {{ $labels.node }}, so new volumes may not mount there. Describe pod {{ $labels.pod }}.
      - alert: NodewardNotReady
        expr: nodeward_ready == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: nodeward is not ready on Node {{ $labels.node }}. `nodeward status` there says why.
      - alert: NodewardKubeconfigReplaced
        # With kube-state-metrics it ends when Fluid's plugin restarts, and without, at the node's next stage.
        expr: |-
          max by (node) (nodeward_credential_replaced) == 1
          unless on (node)
          min by (node) (
            kube_pod_container_state_started{container="plugins", pod=~"csi-nodeplugin-fluid-.*"}
            * on (namespace, pod) group_left (node) max by (namespace, pod, node) (kube_pod_info)
          ) >= max by (node) (nodeward_credential_issued_timestamp_seconds)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The kubeconfig on Node {{ $labels.node }} has changed, and the plugin may still hold the old one. Delete the plugin's pod there.
      - alert: NodewardStaleCredential
        # The kubelet retries a stage about every two minutes. The second half catches a sidecar's first minutes.
        expr: |-
          increase(nodeward_stale_credentials_total[5m]) > 0
          or nodeward_stale_credentials_total > 0 and time() - process_start_time_seconds < 300
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: A client on Node {{ $labels.node }} keeps using an old kubeconfig, so its stages fail. Delete the plugin's pod there.
      - alert: NodewardRestrictionsUnreadable
        expr: nodeward_restrictions_unreadable == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A nodeward.io annotation of Node {{ $labels.node }} cannot be read, so no new volume mounts there. `nodeward status` quotes it.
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
        # A loss that is found at start is counted before the first scrape, so it is no increase.
        expr: |-
          increase(nodeward_labels_lost_total[15m]) > 0
          or nodeward_labels_lost_total > 0 and time() - process_start_time_seconds < 900
        labels:
          severity: warning
        annotations:
          summary: A label was removed under running pods on Node {{ $labels.node }}, whose mounts may be broken. The Node's LabelLost Event finds them.
      - alert: NodewardLabelMissing
        expr: nodeward_labels_missing > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A lost label is not back on Node {{ $labels.node }}, so new pods cannot mount its volume there. The Node's Events say why.
      - alert: NodewardStartupTaintStuck
        expr: nodeward_startup_taint_present == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} still has the startup taint. nodeward's log there says why.
      - alert: NodewardWritesDenied
        # The API server counts the sidecars' proofs too, and a new sidecar's come before its first scrape. The margins are for
        # the skew between scrapes. A `nodeward check` has passed within the 15 minutes.
        expr: |-
          (
            sum by (policy) (increase(apiserver_validating_admission_policy_check_total{policy="RELEASE", enforcement_action="deny"}[5m]))
            - 1.1 * scalar(sum(
              nodeward_policy_proof_denials_total and time() - process_start_time_seconds < 300
              or increase(nodeward_policy_proof_denials_total[5m])
            ) or vector(0))
            or sum by (policy) (increase(apiserver_validating_admission_policy_check_total{policy=~"RELEASE-(objects|pod-deletion|kubelets)", enforcement_action="deny"}[5m]))
          ) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Policy {{ $labels.policy }} keeps denying writes, of an agent that is broken or of a thief. Give the agents' logs, or the audit log, to `nodeward learn`.
      - alert: NodewardAuditFailing
        expr: sum by (policy) (increase(apiserver_validating_admission_policy_check_total{policy=~"RELEASE(-objects)?-audit", enforcement_action="audit"}[5m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: Policy {{ $labels.policy }} keeps seeing writes that enforce would deny. Give the agents' logs, or the audit log, to `nodeward learn`.
