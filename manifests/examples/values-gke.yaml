# GKE Standard. UNTESTED on a real cluster: it is only rendered by the tests.
# For plugin-age, `nodeward check` needs the control plane to reach port 9742 on the nodes.
priorityClass:
  # Outside kube-system, GKE admits node-critical pods only with a quota for them.
  quota: true
