# This role has all the permissions that `nodeward scan` and `nodeward nodes` need. With this role, `nodeward check`
# runs the checks that only read, and says which checks it skipped. To bind the role to a user, run:
#   kubectl create clusterrolebinding nodeward-reader --clusterrole nodeward-reader --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-reader
rules:
  - apiGroups: [""]
    resources: [nodes, pods, persistentvolumes, events]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [controllerrevisions, daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [apps.kruise.io, datadoghq.com]
    resources: [daemonsets, broadcastjobs, extendeddaemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings, roles, rolebindings]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]
