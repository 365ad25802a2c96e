rule_files: [../../../manifests/chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nodeward_policy_enforced{node="bad"}', values: 1+0x30 0+0x30}
      - {series: 'nodeward_writes_total{node="bad",result="error"}', values: 0+0x30 1+1x30}
      - {series: 'nodeward_calls_total{node="unreachable",front="grpc",code="Unavailable"}', values: 0+0x30 1+1x30}
      - {series: 'nodeward_labels_lost_total{node="bad"}', values: 0+0x50 1+0x10}
      - {series: 'nodeward_startup_taint_present{node="bad"}', values: 0+0x30 1+0x30}
      # None of these is a fault.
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
