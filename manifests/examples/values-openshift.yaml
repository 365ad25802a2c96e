# Values for OpenShift. They are UNTESTED on a real cluster: the tests only render the chart with them.
# nodeward's pods need a security context constraint that allows the host's network and hostPath volumes:
#   oc adm policy add-scc-to-user privileged -z nodeward -n nodeward-system
seLinuxOptions:
  # SELinux does not let an ordinary container write to the host's /run.
  type: spc_t
