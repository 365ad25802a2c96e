# nodeward under Flux, as the first commit of docs/gitops.md leaves it.
# Tested with helm-controller, and valid against source-controller's CRD.
apiVersion: v1
kind: Namespace
metadata:
  name: nodeward-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: nodeward
  namespace: nodeward-system
spec:
  interval: 1h
  # Holds what `nodeward chart manifests/chart` writes.
  url: https://git.example.com/platform/nodeward.git
  ref:
    tag: v0.3.0
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: nodeward
  namespace: nodeward-system
spec:
  interval: 10m
  chart:
    spec:
      chart: manifests/chart
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: nodeward}
  # Puts back a policy or a binding that someone has edited or deleted.
  driftDetection:
    mode: enabled
  # Never wait for the sidecars. They are not ready while nodeAccess is false, and a commit in an incident must not be rolled back for that.
  install:
    disableWait: true
  upgrade:
    disableWait: true
    # Rolls back an upgrade that the API server refused, so that no grant outlives a policy that was rejected.
    remediation: {remediateLastFailure: true}
  values:
    mode: daemonset
    image:
      repository: registry.example.com/nodeward
    rbac:
      nodeAccess: false
    # The agents and unlisted that `nodeward scan -o values` prints go here. With no Fluid to move, take all of it.
    agents:
      ebs: {profile: aws-ebs-csi-driver, action: audit}
