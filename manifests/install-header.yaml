# These manifests install nodeward in daemonset mode, for a Fluid that runs in the namespace fluid-system.
# `make generate` renders them from the chart. The policies come before the RBAC objects, to be created first.
#
# If the image below is localhost/nodeward, replace it with the image that you pushed.
# Do not move these objects to another namespace. The policy identifies nodeward's service account by its namespace and
# name, and would no longer restrict it.
apiVersion: v1
kind: Namespace
metadata:
  name: nodeward-system
  labels:
    nodeward.io/system: "true"
    # The DaemonSet needs this level, because it uses the host's network and two hostPath volumes.
    pod-security.kubernetes.io/enforce: privileged
