# These are Kubernetes' own ClusterRoles, which manifests refer to and do not contain. Each has only the rules that
# matter to dangers.yaml. By aggregation, edit includes view, and admin includes edit. A test compares these roles with
# those of a real API server.
cluster-admin:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
admin:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: &all [create, update, patch, delete, deletecollection]
edit:
  - apiGroups: [""]
    resources: &entries [secrets, pods/attach, pods/exec, pods/portforward, pods/proxy, services/proxy]
    verbs: [get, list, watch]
  - {apiGroups: [""], resources: *entries, verbs: *all}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
  - &tokens {apiGroups: [""], resources: [serviceaccounts/token, pods/eviction], verbs: [create]}
  - apiGroups: [""]
    resources:
      - configmaps
      - persistentvolumeclaims
      - pods
      - replicationcontrollers
      - replicationcontrollers/scale
      - serviceaccounts
      - services
    verbs: *all
  - apiGroups: [apps]
    resources: [daemonsets, deployments, deployments/rollback, deployments/scale, replicasets, replicasets/scale]
    verbs: *all
  - {apiGroups: [apps], resources: [statefulsets, statefulsets/scale], verbs: *all}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: *all}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: *all}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: *all}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: *all}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *all}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: *all}
view:
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
system:auth-delegator: []
system:kube-scheduler:
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [bindings, pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [update, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [update], resourceNames: [kube-scheduler]}
  - {apiGroups: [coordination.k8s.io], resources: [leasecandidates], verbs: *all}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status], verbs: [update, patch]}
system:kubelet-api-admin:
  - {apiGroups: [""], resources: [nodes/proxy, nodes/log], verbs: ["*"]}
system:monitoring: []
system:node:
  - {apiGroups: [""], resources: [nodes], verbs: [create, update, patch]}
  - {apiGroups: [""], resources: [nodes/status, pods/status, persistentvolumeclaims/status], verbs: [update, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - *tokens
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update, patch, delete]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [create, update, patch, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [deletecollection]}
system:node-problem-detector:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
system:node-proxier: []
system:persistent-volume-provisioner:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [create, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [update]}
system:volume-scheduler:
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [update, patch]}
