# This file installs nodeward with Flux. It shows the state after the first commit that docs/gitops.md describes.
# It is tested with helm-controller, and validated against source-controller's CRD.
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
  # Use a repository of your own, in which you have committed the output of `nodeward chart manifests/chart`.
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
  # Drift detection restores a policy or a binding that someone has edited or deleted.
  driftDetection:
    mode: enabled
  # Flux must not wait for the sidecars. They are not ready while rbac.nodeAccess is false. And during an incident, Flux
  # must not roll a commit back because a sidecar is not ready.
  install:
    disableWait: true
  upgrade:
    disableWait: true
    # If the API server rejects a policy, this rolls the upgrade back, so that no permissions are left unrestricted.
    remediation: {remediateLastFailure: true}
  values:
    mode: daemonset
    image:
      repository: registry.example.com/nodeward
    rbac:
      nodeAccess: false
    # Replace this with `agents` and `unlisted` from the output of `nodeward scan -o values`. If you do not run Fluid,
    # copy the whole output.
    agents:
      ebs: {profile: aws-ebs-csi-driver, action: audit}
