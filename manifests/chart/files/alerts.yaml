groups:
  - name: nodeward
    rules:
      - alert: NodewardPolicyNotEnforced
        expr: count(nodeward_policy_enforced == 0) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: nodeward's admission policy may not be enforced on {{ $value }} nodes.
          description: >-
            nodeward's sidecar regularly sends a forbidden dry-run request, and expects the API server to deny it. On
            these nodes it has not seen that denial, so its token may be able to change any Node. Run `nodeward check`
            to find out what is wrong with the policy.
      - alert: NodewardDown
        # A pod that cannot pull its image is still a scrape target, so this covers it. The PodMonitor sets the label
        # app.
        expr: up{app="nodeward"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: nodeward is down on Node {{ $labels.node }}.
          description: >-
            Prometheus cannot scrape nodeward's sidecar, which labels the Node for the CSI driver. New volumes may fail
            to mount on this node. Run `kubectl describe pod` on {{ $labels.pod }} to see why it does not answer.
      - alert: NodewardNotReady
        expr: nodeward_ready == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: nodeward is not ready on Node {{ $labels.node }}.
          description: >-
            nodeward's sidecar, which labels the Node for the CSI driver, is running but not ready. New volumes may fail
            to mount on this node. To see why, run `kubectl exec --namespace NAMESPACE POD --container nodeward --
            nodeward status` with the sidecar's pod on this node.
      - alert: NodewardKubeconfigReplaced
        # With kube-state-metrics, the alert ends when Fluid's plugin restarts. Without it, the alert ends when the
        # plugin next stages a volume on the node.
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
          summary: The CSI plugin on Node {{ $labels.node }} may have an outdated kubeconfig.
          description: >-
            nodeward has replaced the kubeconfig that it generates for the CSI plugin. The plugin reads that file only
            when it starts, and cannot mount new volumes with the old one. Delete the CSI plugin's pod on this node, so
            that it restarts.
      - alert: NodewardStaleCredential
        # The kubelet retries staging a volume about every two minutes. The second line covers a sidecar that has just
        # started, whose counter was above zero at the first scrape.
        expr: |-
          increase(nodeward_stale_credentials_total[5m]) > 0
          or nodeward_stale_credentials_total > 0 and time() - process_start_time_seconds < 300
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: A client on Node {{ $labels.node }} keeps using an outdated kubeconfig.
          description: >-
            A client, most likely the CSI plugin, keeps connecting to nodeward with a kubeconfig that is no longer
            valid. The plugin cannot mount new volumes with it. Delete the CSI plugin's pod on this node, so that it
            restarts and reads the current file.
      - alert: NodewardRestrictionsUnreadable
        expr: nodeward_restrictions_unreadable == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} has a malformed nodeward.io annotation.
          description: >-
            nodeward cannot parse the Node's annotation nodeward.io/allowed-labels or nodeward.io/max-labels. It adds no
            labels for the CSI driver until you correct the annotation, so new volumes do not mount on this node. To see
            the error, run `kubectl exec --namespace NAMESPACE POD --container nodeward -- nodeward status` with the
            sidecar's pod on this node.
      - alert: NodewardWritesFailing
        # A change that a restriction refuses does not count, because the administrator wants it refused.
        expr: |-
          sum without (result) (rate(nodeward_writes_total{result="error"}[5m])) > 0
          or sum without (front, code) (
            rate(nodeward_calls_total{code=~"Unavailable|DeadlineExceeded|Internal"}[5m])
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: nodeward cannot label Node {{ $labels.node }}.
          description: >-
            nodeward's attempts to change the Node's labels for the CSI driver keep failing, so new volumes do not mount
            on this node. Read the log of the nodeward container on this node to see the error.
      - alert: NodewardLabelLost
        # A loss that the sidecar finds at startup is counted before the first scrape, so increase() misses it.
        expr: |-
          increase(nodeward_labels_lost_total[15m]) > 0
          or nodeward_labels_lost_total > 0 and time() - process_start_time_seconds < 900
        labels:
          severity: warning
        annotations:
          summary: A label that running pods depend on was removed from Node {{ $labels.node }}.
          description: >-
            Something other than nodeward removed one of the CSI driver's labels while its volume was mounted. With
            Fluid, that stops the FUSE pod and breaks the mounts. Run `kubectl describe node {{ $labels.node }}`, and
            find the affected pods from its LabelLost Event. Restart them, unless Fluid's FuseRecovery has repaired
            their mounts.
      - alert: NodewardLabelMissing
        expr: nodeward_labels_missing > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A label that a mounted volume needs is missing from Node {{ $labels.node }}.
          description: >-
            One of the CSI driver's labels was removed while its volume was mounted, and nodeward has not put it back.
            New pods cannot mount that volume on this node. Run `kubectl describe node {{ $labels.node }}`, and read the
            Events to see why.
      - alert: NodewardStartupTaintStuck
        expr: nodeward_startup_taint_present == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} still has its startup taint.
          description: >-
            nodeward removes the taint in startupTaint.key once the CSI driver has registered on the node. It has not
            done so for 15 minutes, so pods that do not tolerate the taint cannot be scheduled there. Read the log of
            the nodeward container on this node to see why.
      - alert: NodewardWritesDenied
        # The API server also counts the denials of the sidecars' policy self-tests, so they are subtracted. A new
        # sidecar runs its first self-test before its first scrape. The margins of 1.1 and 0.5 allow for scrapes at
        # different times. The 15 minutes outlast the denials that a run of `nodeward check` causes.
        expr: |-
          (
            sum by (policy) (increase(apiserver_validating_admission_policy_check_total{
              policy="RELEASE", enforcement_action="deny"
            }[5m]))
            - 1.1 * scalar(sum(
              nodeward_policy_proof_denials_total and time() - process_start_time_seconds < 300
              or increase(nodeward_policy_proof_denials_total[5m])
            ) or vector(0))
            or sum by (policy) (increase(apiserver_validating_admission_policy_check_total{
              policy=~"RELEASE-(objects|pod-deletion|kubelets)", enforcement_action="deny"
            }[5m]))
          ) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The admission policy {{ $labels.policy }} keeps denying requests.
          description: >-
            This nodeward policy has been denying requests for 15 minutes. Either a node agent needs a change that
            nodeward's Helm values do not allow, or someone is using a stolen token. To see what was denied, give the
            agents' logs or the API server's audit log to `nodeward learn`.
      - alert: NodewardAuditFailing
        expr: |-
          sum by (policy) (increase(apiserver_validating_admission_policy_check_total{
            policy=~"RELEASE(-objects)?-audit", enforcement_action="audit"
          }[5m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            The admission policy {{ $labels.policy }} keeps seeing requests that it would deny if it were enforced.
          description: >-
            A service account that nodeward only audits keeps making requests that nodeward's Helm values do not allow.
            This policy denies nothing. Before you set the action to enforce, give the agents' logs or the API server's
            audit log to `nodeward learn`, which drafts the missing values.
