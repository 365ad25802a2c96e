# Fluid with the sidecar, for an Argo CD Application to point at. Argo CD needs
# `kustomize.buildOptions: --enable-helm` in its ConfigMap argocd-cm.
# Tested with Kustomize, and not with Argo CD itself.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
helmCharts:
  - name: fluid
    repo: https://fluid-cloudnative.github.io/charts
    version: 1.0.8
    releaseName: fluid
    includeCRDs: true
components:
  - ../../kustomize
images:
  - name: localhost/nodeward
    newName: registry.example.com/nodeward
    newTag: v0.3.0
