# This component adds nodeward's sidecar to Fluid's CSI plugin, as `nodeward inject` does. It works only if Fluid's
# csi.kubelet values have their defaults. Otherwise, use `nodeward inject --output patch`. See examples/fluid-sidecar
# for how to use the component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target: {kind: DaemonSet, name: csi-nodeplugin-fluid}
  - path: narrow.yaml
    target: {kind: DaemonSet, name: csi-nodeplugin-fluid}
  # This is a JSON patch, because a strategic merge patch cannot append an argument. Its test fails the build if the
  # plugin is not the second container.
  - target: {kind: DaemonSet, name: csi-nodeplugin-fluid}
    patch: |-
      - {op: test, path: /spec/template/spec/containers/1/name, value: plugins}
      - {op: add, path: /spec/template/spec/containers/1/args/-, value: --kubelet-kube-config=/run/nodeward/kubeconfig}
      - {op: add, path: /spec/template/spec/containers/1/imagePullPolicy, value: IfNotPresent}
