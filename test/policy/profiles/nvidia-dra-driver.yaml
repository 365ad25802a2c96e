user: dra-driver-nvidia-gpu/dra-driver-nvidia-gpu-service-account-kubeletplugin
cases:
  - {name: joins a compute domain, update: {metadata: {labels: {resource.nvidia.com/computeDomain: a}}}}
  - {name: sets its clique, merge: {metadata: {labels: {nvidia.com/gpu.clique: a.0}}}}
objects:
  - name: publishes its devices
    since: "1.34"
    resource: resourceslices.resource.k8s.io
    object: &slice
      spec: {nodeName: $NODE, driver: gpu.nvidia.com, pool: {name: $NODE, generation: 1, resourceSliceCount: 1}}
    verb: create
  - {name: withdraws them, since: "1.34", resource: resourceslices.resource.k8s.io, object: *slice, verb: delete}
