# The kubelet plugin publishes its node's devices in ResourceSlices. To join a compute domain, it labels its Node with
# an update of the whole object.
source: {repository: kubernetes-sigs/dra-driver-nvidia-gpu, release: main, commit: "95932046"}
tested: read
reach: {before: others, after: node}
images:
  - dra-driver-nvidia-gpu
  - k8s-dra-driver-gpu
serviceAccount: {namespace: dra-driver-nvidia-gpu, name: dra-driver-nvidia-gpu-service-account-kubeletplugin}
allow:
  labels:
    - resource.nvidia.com/computeDomain
    # The plugin sets this only with gpuCliqueLabelEnabled. It then fails to start if the label is denied.
    - nvidia.com/gpu.clique
objects:
  resources:
    resourceslices.resource.k8s.io: {nodeField: spec.nodeName}
