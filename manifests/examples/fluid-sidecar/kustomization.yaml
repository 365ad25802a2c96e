# This kustomization installs Fluid with nodeward's sidecar in the CSI plugin's pod. Point an Argo CD Application at it.
# Argo CD needs `kustomize.buildOptions: --enable-helm` in its ConfigMap argocd-cm.
# It is tested with Kustomize, but not with Argo CD itself.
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
