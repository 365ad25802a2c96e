rule_files: [../../../manifests/chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nodeward_policy_enforced{node="bad"}', values: 1+0x30 0+0x30}
      - {series: 'nodeward_writes_total{node="bad",result="error"}', values: 0+0x30 1+1x30}
      - {series: 'nodeward_calls_total{node="unreachable",front="grpc",code="Unavailable"}', values: 0+0x30 1+1x30}
      - {series: 'nodeward_labels_lost_total{node="bad"}', values: 0+0x50 1+0x10}
      - {series: 'nodeward_startup_taint_present{node="bad"}', values: 0+0x30 1+0x30}
      - {series: 'up{app="nodeward",node="bad-image"}', values: 1+0x30 0+0x30}
      - {series: 'nodeward_restrictions_unreadable{node="bad"}', values: 0+0x30 1+0x30}
      - series: 'nodeward_stale_credentials_total{node="bad"}'
        values: 0+0x30 1 1 2 2 3 3 4 4 5 5 6 6 7 7 8 8 9 9 10 10 11 11 12 12 13 13
      # This sidecar restarts at 50 minutes, and finds a label lost.
      - {series: 'nodeward_labels_lost_total{node="restarted"}', values: _x50 1+0x10}
      - {series: 'process_start_time_seconds{node="restarted"}', values: _x50 3000+0x10}
      # On both nodes the kubeconfig is replaced at 30 minutes. On the good one, the plugin restarts.
      - {series: 'nodeward_credential_replaced{node="bad"}', values: 0+0x30 1+0x30}
      - {series: 'nodeward_credential_replaced{node="good"}', values: 0+0x30 1+0x30}
      - {series: 'nodeward_credential_issued_timestamp_seconds{node="bad"}', values: 0+0x30 1800+0x30}
      - {series: 'nodeward_credential_issued_timestamp_seconds{node="good"}', values: 0+0x30 1800+0x30}
      - {series: 'kube_pod_info{namespace="fluid-system",pod="csi-nodeplugin-fluid-a",node="bad"}', values: 1+0x60}
      - {series: 'kube_pod_info{namespace="fluid-system",pod="csi-nodeplugin-fluid-b",node="good"}', values: 1+0x60}
      - series: >-
          kube_pod_container_state_started{namespace="fluid-system",pod="csi-nodeplugin-fluid-a",container="plugins"}
        values: 5+0x60
      - series: >-
          kube_pod_container_state_started{namespace="fluid-system",pod="csi-nodeplugin-fluid-b",container="plugins"}
        values: 5+0x32 1920+0x28
      # None of these series may fire an alert. The first has the denials that `nodeward check --wait 5m` causes.
      - series: 'apiserver_validating_admission_policy_check_total{policy="RELEASE-objects",enforcement_action="deny"}'
        values: 0+0x42 60+60x5 360+0x12
      - {series: 'up{app="other",node="good"}', values: 0+0x60}
      - {series: 'up{app="nodeward",node="good"}', values: 1+0x52 0+0x8}
      - {series: 'nodeward_stale_credentials_total{node="good"}', values: 0+0x45 1+0x15}
      - {series: 'nodeward_policy_enforced{node="good"}', values: 1+0x60}
      - {series: 'nodeward_writes_total{node="good",result="conflict"}', values: 0+1x60}
      - {series: 'nodeward_calls_total{node="good",front="grpc",code="ResourceExhausted"}', values: 0+1x60}
      - {series: 'nodeward_startup_taint_present{node="good"}', values: 1+0x5 0+0x55}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
      - expr: sum by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="NodewardPolicyNotEnforced"}', value: 1}
          - {labels: '{alertname="NodewardWritesFailing",node="bad"}', value: 1}
          - {labels: '{alertname="NodewardWritesFailing",node="unreachable"}', value: 1}
          - {labels: '{alertname="NodewardLabelLost",node="bad"}', value: 1}
          - {labels: '{alertname="NodewardStartupTaintStuck",node="bad"}', value: 1}
          - {labels: '{alertname="NodewardLabelLost",node="restarted"}', value: 1}
          - {labels: '{alertname="NodewardDown",node="bad-image"}', value: 1}
          - {labels: '{alertname="NodewardRestrictionsUnreadable",node="bad"}', value: 1}
          - {labels: '{alertname="NodewardStaleCredential",node="bad"}', value: 1}
          - {labels: '{alertname="NodewardKubeconfigReplaced",node="bad"}', value: 1}
