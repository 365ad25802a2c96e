# Publishes its node's devices, and joins a compute domain by an update of the whole Node.
source: {repository: NVIDIA/k8s-dra-driver-gpu, release: v0.4.0, commit: 6910a2be}
tested: read
images:
  - dra-driver-nvidia-gpu
  - k8s-dra-driver-gpu
serviceAccount: {namespace: dra-driver-nvidia-gpu, name: dra-driver-nvidia-gpu-service-account-kubeletplugin}
allow:
  labels: [resource.nvidia.com/computeDomain]
objects:
  resources:
    resourceslices.resource.k8s.io: {nodeField: spec.nodeName}
