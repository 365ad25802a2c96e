# The chart adds this group to those in alerts.yaml if scheduledScan.enabled is true. It needs kube-state-metrics.
- name: nodeward-scan
  rules:
    - alert: NodewardScanFailed
      # The newest Job that has failed is newer than every Job that has succeeded.
      expr: |-
        max(
          kube_job_created{namespace="NAMESPACE", job_name=~"CRONJOB-.+"}
          and on (namespace, job_name) kube_job_failed{condition="true"} == 1
        ) > (max(
          kube_job_created{namespace="NAMESPACE", job_name=~"CRONJOB-.+"}
          and on (namespace, job_name) kube_job_complete{condition="true"} == 1
        ) or vector(0))
      labels:
        severity: warning
      annotations:
        summary: nodeward's scheduled scan has failed.
        description: >-
          A DaemonSet's service account has a permission beyond its own node that you have not accepted, one of
          nodeward's admission policies is missing or has been edited, or the scan could not run. The report is in the
          log of the newest Job of the CronJob CRONJOB, in the namespace NAMESPACE.
    - alert: NodewardScanNotRunning
      # kube-state-metrics computes the next time from the last start, so a missed start leaves it in the past.
      expr: |-
        time() - kube_cronjob_next_schedule_time{namespace="NAMESPACE", cronjob="CRONJOB"} > 0
        or kube_cronjob_spec_suspend{namespace="NAMESPACE", cronjob="CRONJOB"} == 1
        or absent(kube_cronjob_info{namespace="NAMESPACE", cronjob="CRONJOB"})
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: nodeward's scheduled scan is not running.
        description: >-
          The CronJob CRONJOB in the namespace NAMESPACE has missed its schedule, is suspended, or has been deleted. So
          nobody would notice if a node agent gained a dangerous permission. Run `kubectl describe` on the CronJob. If
          it is running, check that Prometheus scrapes kube-state-metrics.
