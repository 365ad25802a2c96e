# Values for GKE Standard. They are UNTESTED on a real cluster: the tests only render the chart with them.
# The plugin-age check of `nodeward check` works only if the control plane can reach port 9742 on the nodes.
priorityClass:
  # Outside kube-system, GKE admits system-node-critical pods only if the namespace has a ResourceQuota for them.
  quota: true
