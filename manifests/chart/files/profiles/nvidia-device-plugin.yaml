# With gfd.enabled=true, the plugin's feature discovery publishes a NodeFeature called nvidia-features-for-NODE. So only
# the object's label can be restricted, and not its name.
source: {repository: NVIDIA/k8s-device-plugin, release: 0.20.0, commit: "1b826acc6"}
tested: run
reach: {before: others, after: node}
images:
  - nvidia/k8s-device-plugin
serviceAccount: {namespace: nvidia-device-plugin, name: nvdp-nvidia-device-plugin-service-account}
fixes:
  - resources: [nodefeatures.nfd.k8s-sigs.io]
    objects: {nodeLabel: nfd.node.kubernetes.io/node-name}
    cost: Nothing stops.
    checkedWith: the chart nvidia-device-plugin 0.20.0
