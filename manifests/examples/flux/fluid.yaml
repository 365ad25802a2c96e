# This file shows Fluid under Flux, after the migration to nodeward's daemonset mode. Add dependsOn and the values to
# your existing HelmRelease.
# It is tested with helm-controller, and validated against source-controller's CRD.
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: fluid
  namespace: default
spec:
  interval: 1h
  url: https://fluid-cloudnative.github.io/charts
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: fluid
  namespace: default
spec:
  interval: 10m
  dependsOn:
    - {name: nodeward, namespace: nodeward-system}
  chart:
    spec:
      chart: fluid
      version: 1.0.8
      sourceRef: {kind: HelmRepository, name: fluid}
  values:
    csi:
      useNodeAuthorization: true
      kubelet:
        kubeConfigFile: /run/nodeward/kubeconfig
        certDir: /run/nodeward
  # For sidecar mode, do not change csi.kubelet. Add the sidecar with a post-renderer instead:
  #   postRenderers:
  #     - kustomize:
  #         patches: …   # Paste the output of `nodeward inject --output patch` here.
