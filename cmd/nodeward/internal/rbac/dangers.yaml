# What a right leads to, past the node that its token lies on. Any one verb on any one resource of a rule is enough.
#
#   reach:         cluster, if it takes another identity's credential, runs code on another node, or changes
#                  what stops that. Otherwise others.
#   with:          a second right, without which the first leads nowhere.
#   pastAdmission: no policy can hold it, since admission does not see all of it.
#   clusterScoped: a RoleBinding cannot grant it.
#   namespace:     it matters only there.

# Any of these counts, on whatever resource, custom ones too,
writeVerbs: &all [create, update, patch, delete, deletecollection]
otherWrite:
  name: writes
  reach: others
  leadsTo: changes objects that are not its node's, such as other nodes' custom resources
  cure: &tie tie the resource to its node in the agent's `objects`, deny it there if it is unused, or move that work to a controller
# but for these of Kubernetes' own. A kubelet may write any Event, a review stores nothing, and
# those parts of the kubelet's API only answer. Nodes and their status have an entry below.
harmless:
  - events
  - localsubjectaccessreviews
  - nodes
  - nodes/configz
  - nodes/healthz
  - nodes/log
  - nodes/metrics
  - nodes/pods
  - nodes/stats
  - nodes/status
  - selfsubjectaccessreviews
  - selfsubjectreviews
  - selfsubjectrulesreviews
  - subjectaccessreviews
  - tokenreviews

# Of the resources in Kubernetes' own groups, only these belong to one node, and only by this field, so that a tie
# ends their danger. Any other acts on the cluster whatever it is called.
ofANode:
  bindings: spec.nodeName # of its pod
  csinodes: metadata.name
  leases: metadata.name
  noderesourcetopologies: metadata.name
  pods: spec.nodeName
  resourceslices: spec.nodeName

dangers:
  - name: admin
    reach: cluster
    pastAdmission: true
    leadsTo: does anything, wherever it is bound
    cure: give the DaemonSet an account of its own, with only the rights that it uses
    rules:
      - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}

  # A WebSocket needs only get, here and for exec.
  - name: kubelet-api
    reach: cluster
    pastAdmission: true
    leadsTo: runs commands in any pod through the kubelet's API, which has no admission
    cure: grant nodes/metrics, nodes/stats or, from Kubernetes 1.33, nodes/pods in its place
    rules:
      - {apiGroups: [""], resources: [nodes/proxy], verbs: [get, create, update, patch, delete], clusterScoped: true}

  - name: workloads
    reach: cluster
    leadsTo: runs its own code on any node, under any account of that namespace
    cure: &move remove the right if the agent does not use it, or move that work to a controller with an account of its own
    rules:
      - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: &writes [create, update, patch]}
      - {apiGroups: [apps, apps.kruise.io], resources: [daemonsets, statefulsets], verbs: *writes}
      - {apiGroups: [apps], resources: [deployments, replicasets], verbs: *writes}
      - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: *writes}
      - {apiGroups: [apps.kruise.io], resources: [broadcastjobs, clonesets], verbs: *writes}
      - {apiGroups: [datadoghq.com], resources: [extendeddaemonsets, extendeddaemonsetreplicasets], verbs: *writes}

  - name: exec
    reach: cluster
    leadsTo: runs commands in pods on other nodes, and takes their tokens
    cure: *move
    rules:
      - {apiGroups: [""], resources: [pods/exec, pods/attach], verbs: [create, get]}
      - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [update, patch]}

  # The answer to a patch or a delete holds the data too.
  - name: secrets
    reach: cluster
    pastAdmission: true
    leadsTo: reads credentials, among them any long-lived token of another account
    cure: remove the right, and mount into the pod the Secrets that it needs
    rules:
      - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch, delete, deletecollection]}

  - name: new-secrets
    reach: cluster
    leadsTo: plants credentials, such as a bootstrap token, or has a long-lived token made for any account of that namespace
    cure: *move
    rules:
      - {apiGroups: [""], resources: [secrets], verbs: [create, update]}

  # For named accounts, it reaches as far as they do with a token that names any node.
  - name: tokens
    reach: cluster
    leadsTo: makes tokens, for another account or bound to another node
    cure: limit it by resourceNames to accounts that stay on their node, and to unbound tokens in the agent's `objects`
    rules:
      - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}

  - name: scheduling
    reach: cluster
    leadsTo: puts any pending pod on its own node, and so gets that pod's token and Secrets
    cure: *move
    rules:
      - {apiGroups: [""], resources: [pods/binding, bindings], verbs: [create]}

  - name: volumes
    reach: cluster
    leadsTo: has its kubelet read a Secret that a volume names, or gives other pods a volume of its choice
    cure: *move
    rules:
      - {apiGroups: [""], resources: [persistentvolumes], verbs: *writes, clusterScoped: true}

  - name: impersonate
    reach: cluster
    pastAdmission: true
    leadsTo: acts as another user, or as itself on another node
    cure: &remove remove the right
    rules:
      - {apiGroups: [""], resources: [users, groups], verbs: [impersonate], clusterScoped: true}
      - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
      - {apiGroups: [authentication.k8s.io], resources: [userextras/authentication.kubernetes.io/node-name], verbs: [impersonate], clusterScoped: true}

  # Constrained impersonation, from Kubernetes 1.35. It reaches as far as the account's impersonate-on verbs do.
  # impersonate:associated-node is not here: it gives what the node's own kubelet has.
  - name: impersonate-on
    reach: cluster
    pastAdmission: true
    leadsTo: acts as another user, for the requests that its impersonate-on verbs name
    cure: use impersonate:associated-node in its place, or narrow those verbs to ordinary reads
    rules:
      - {apiGroups: [authentication.k8s.io], resources: [users], verbs: ["impersonate:user-info"], clusterScoped: true}
      - {apiGroups: [authentication.k8s.io], resources: [serviceaccounts], verbs: ["impersonate:serviceaccount"]}
      - {apiGroups: [authentication.k8s.io], resources: [nodes], verbs: ["impersonate:arbitrary-node"], clusterScoped: true}

  - name: node-certs
    reach: cluster
    pastAdmission: true
    leadsTo: gets the client certificate of any node's kubelet
    cure: *remove
    with: {apiGroup: certificates.k8s.io, resource: certificatesigningrequests, verb: create}
    rules:
      - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/nodeclient], verbs: [create], clusterScoped: true}

  # The node's kubelet can make the request.
  - name: approval
    reach: cluster
    leadsTo: approves a certificate for any user
    cure: *move
    with: {apiGroup: certificates.k8s.io, resource: signers, verb: approve}
    rules:
      - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update, patch], clusterScoped: true}

  - name: aws-auth
    reach: cluster
    leadsTo: on EKS, makes its node's IAM role an administrator
    cure: limit the right by resourceNames, or to a namespace other than kube-system
    rules:
      - {apiGroups: [""], resources: [configmaps], verbs: *writes, namespace: kube-system, resourceNames: [aws-auth]}

  - name: escalate
    reach: cluster
    pastAdmission: true
    leadsTo: grants rights that it does not hold
    cure: *remove
    rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, roles], verbs: [bind]}
      - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [escalate]}
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [escalate], clusterScoped: true}

  - name: grants
    reach: cluster
    leadsTo: passes its rights on to a user that no policy confines
    cure: *move
    rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: *writes, clusterScoped: true}

  - name: policies
    reach: cluster
    pastAdmission: true
    leadsTo: lifts the policy that confines it, or any other
    cure: *move
    rules:
      - apiGroups: [admissionregistration.k8s.io]
        resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
        verbs: [update, patch, delete, deletecollection]
        clusterScoped: true

  - name: webhooks
    reach: cluster
    leadsTo: receives or rewrites what other users send, their Secrets and pods included, or lifts other admission checks
    cure: *move
    rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: *all, clusterScoped: true}
      - apiGroups: [admissionregistration.k8s.io]
        resources: [mutatingwebhookconfigurations, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
        verbs: *writes
        clusterScoped: true

  - name: api-services
    reach: cluster
    leadsTo: answers in place of the API server for a whole group, such as that of DaemonSets
    cure: *move
    rules:
      - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: *writes, clusterScoped: true}

  - name: crds
    reach: cluster
    leadsTo: rewrites, by defaults or a conversion webhook, the custom resources that operators act on
    cure: install the definitions with the chart, and remove the right
    rules:
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [update, patch], clusterScoped: true}

  # The policy holds these, for an account in enforce.
  - name: nodes
    reach: others
    leadsTo: changes other Nodes, and so can drive their pods to its own
    cure: confine it with nodeward; `nodeward scan -o values` puts it in audit, and the action enforce ends this
    rules:
      - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch, update], clusterScoped: true}
      - {apiGroups: [""], resources: [nodes], verbs: [delete, deletecollection, create], clusterScoped: true}

  - name: local-grants
    reach: others
    leadsTo: passes its rights in a namespace on to a user that no policy confines, so its `objects` count for nothing
    cure: *move
    rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: *writes}

  - name: evictions
    reach: others
    leadsTo: removes pods from other nodes, until they land on its own
    cure: *move
    rules:
      - {apiGroups: [""], resources: [pods], verbs: [delete, deletecollection]}
      - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}

  - name: pod-status
    reach: others
    leadsTo: changes any pod's labels, address or readiness, and so where a Service's traffic goes
    cure: *tie
    rules:
      - {apiGroups: [""], resources: [pods/status], verbs: [update, patch]}

  - name: traffic
    reach: others
    leadsTo: draws other pods' traffic to its node, with whatever that sends unprotected
    cure: *move
    rules:
      - {apiGroups: [""], resources: [services, endpoints], verbs: *writes}
      - {apiGroups: [""], resources: [services/status], verbs: [update, patch]}
      - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *writes}

  - name: pod-ports
    reach: others
    leadsTo: calls the ports of pods on other nodes, past any NetworkPolicy
    cure: *move
    rules:
      - {apiGroups: [""], resources: [pods/portforward, pods/proxy, services/proxy], verbs: [get, create]}

  - name: namespaces
    reach: others
    leadsTo: changes a namespace's labels, which turn Pod Security and other admission checks off
    cure: *move
    rules:
      - {apiGroups: [""], resources: [namespaces, namespaces/status], verbs: [update, patch]}
      - {apiGroups: [""], resources: [namespaces/finalize], verbs: [update]}

  - name: leases
    reach: others
    leadsTo: takes a controller's leadership, or keeps a dead node looking alive
    cure: tie Leases of the node's name in the agent's `objects`, or limit the right to the agent's own and accept what remains
    rules:
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: *all}

  # What onlyAnnotations leaves of another right.
  - name: annotations
    reach: others
    leadsTo: changes a few annotations of an object that all nodes share, such as a lock
    cure: accept it, unless the agent can do without
