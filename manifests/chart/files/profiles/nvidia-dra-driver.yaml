# The kubelet plugin publishes its node's devices in ResourceSlices. To join a compute domain, it labels its Node with
# an update of the whole object.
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
