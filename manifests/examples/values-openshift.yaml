# OpenShift. UNTESTED on a real cluster: it is only rendered by the tests.
# The pod needs an SCC that allows the host's network and paths:
#   oc adm policy add-scc-to-user privileged -z nodeward -n nodeward-system
seLinuxOptions:
  # An ordinary container may not write to the host's /run.
  type: spc_t
