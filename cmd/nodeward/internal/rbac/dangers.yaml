# This file lists the RBAC permissions that let a token go beyond its own node. One verb on one resource of any
# rule is enough.
#
#   reach:          cluster, if the permission lets an attacker take another identity's credential, run code on
#                   another node, or change what prevents those. Otherwise others.
#   summary:        A few words for the table that `scan` prints.
#   leadsTo, fix:   What an attacker can do with the permission, and how to fix that.
#   with:           A second permission, without which the first is harmless.
#   pastAdmission:  No admission policy can restrict the permission, because admission does not see all its requests.
#   clusterScoped:  A RoleBinding cannot grant it.
#   namespace:      It matters only in that namespace.

# These verbs count on any resource that has no entry of its own below, including custom resources.
writeVerbs: &all [create, update, patch, delete, deletecollection]
otherWrite:
  name: writes
  reach: others
  summary: writes shared objects
  leadsTo: An attacker can change objects that do not belong to their node, such as other nodes' custom resources.
  fix: &restrict >-
    Add the resource to the agent's objects.resources. Use nodeField or nodeLabel to restrict it to objects of the
    agent's own node, or deny if the agent never writes it. Otherwise move that work to a controller.

# Writing these resources of Kubernetes' own does not count. A kubelet may write any Event too, a review stores
# nothing, and the other resources are read-only. Nodes and their status have an entry below.
harmless:
  - componentstatuses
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
  - pods/log
  - selfsubjectaccessreviews
  - selfsubjectreviews
  - selfsubjectrulesreviews
  - subjectaccessreviews
  - tokenreviews

# Writing these resources of Kubernetes' own counts as others, like writing a custom resource. They are listed only to
# show that someone has considered them. A test fails if the API server serves a resource that this file does not
# mention anywhere. The subresources status and scale go with their resource.
shared:
  - certificatesigningrequests # A request does nothing until it is approved.
  - clustertrustbundles
  - csidrivers
  - csinodes
  - csistoragecapacities
  - deviceclasses
  - devicetaintrules
  - flowschemas
  - horizontalpodautoscalers
  - ingressclasses
  - ingresses
  - ipaddresses
  - leasecandidates
  - limitranges
  - networkpolicies
  - persistentvolumeclaims
  - poddisruptionbudgets
  - pods/resize
  - podschedulingcontexts
  - podtemplates # No controller creates pods from these.
  - priorityclasses
  - prioritylevelconfigurations
  - resourceclaimparameters
  - resourceclaims
  - resourceclaimtemplates
  - resourceclasses
  - resourceclassparameters
  - resourcequotas
  - resourceslices
  - runtimeclasses
  - servicecidrs
  - storageversionmigrations
  - storageversions
  - volumeattachments
  - volumeattributesclasses

# Among Kubernetes' own resources, only these belong to one node, and only this field says to which. Restricting
# them by that field removes the risk. Any other built-in object affects the whole cluster, whatever it is called.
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
    summary: is an administrator
    leadsTo: An attacker can do anything, wherever this role is bound.
    fix: Give the DaemonSet a service account of its own, with only the RBAC permissions that it uses.
    rules:
      - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}

  # The verb get is enough to open a WebSocket, both here and for exec.
  - name: kubelet-api
    reach: cluster
    pastAdmission: true
    summary: runs commands in any pod
    leadsTo: >-
      An attacker can call any node's kubelet directly, and run commands in its pods. Admission policies never see those
      calls, so enforcing does not fix this.
    fix: >-
      In the role, replace nodes/proxy with what the agent needs: nodes/metrics, nodes/stats or, from Kubernetes 1.33,
      nodes/pods. This works only for an agent that calls its kubelet directly.
    rules:
      - {apiGroups: [""], resources: [nodes/proxy], verbs: [get, create, update, patch, delete], clusterScoped: true}

  - name: workloads
    reach: cluster
    summary: runs pods on any node
    leadsTo: An attacker can run their own code on any node, as any service account in the same namespace.
    fix: &move >-
      Remove the permission from the role if the agent does not use it. Otherwise move that work to a controller that
      has a service account of its own.
    rules:
      # kinds.yaml adds every kind that has a pod template.
      - {apiGroups: [""], resources: [pods], verbs: &writes [create, update, patch]}
      # A StatefulSet's controller creates pods from the template in a ControllerRevision.
      - {apiGroups: [apps], resources: [controllerrevisions], verbs: [create]}

  # kinds.yaml has the resources.
  - name: controllers
    reach: cluster
    summary: has a controller run code
    leadsTo: >-
      An attacker can have a controller install their manifests or run their code, with the controller's permissions.
      Restricting the object's name does not help.
    fix: *move

  # This counts only for a ConfigMap that a DaemonSet mounts, or reads into environment variables.
  - name: agent-config
    reach: cluster
    summary: configures every node's agent
    leadsTo: >-
      A DaemonSet takes its configuration from this ConfigMap. An attacker can change that, and so control the agent on
      every node.
    fix: >-
      Remove the permission from the role. If the agent keeps state in a ConfigMap, use resourceNames to limit the
      permission to one that no pod mounts.
    rules:
      - {apiGroups: [""], resources: [configmaps], verbs: *writes}

  - name: exec
    reach: cluster
    summary: runs commands in pods
    leadsTo: An attacker can run commands in pods on other nodes, and take their tokens.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [pods/exec, pods/attach], verbs: [create, get]}
      - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [update, patch]}

  # The response to a patch or a delete contains the data too.
  - name: secrets
    reach: cluster
    pastAdmission: true
    summary: reads Secrets
    leadsTo: >-
      An attacker can read credentials, including any long-lived token of another service account. Admission policies
      never see reads, so enforcing does not fix this.
    fix: Remove the permission from the role, and mount the Secrets that the agent needs into its pod.
    rules:
      - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch, delete, deletecollection]}

  - name: new-secrets
    reach: cluster
    summary: creates Secrets
    leadsTo: >-
      An attacker can plant credentials, such as a bootstrap token, or have Kubernetes issue a long-lived token for any
      service account in that namespace.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [secrets], verbs: [create, update]}

  # With resourceNames, this reaches as far as those service accounts would with a token for any node.
  - name: tokens
    reach: cluster
    summary: creates tokens
    leadsTo: An attacker can create a token for another service account, or a token that is bound to another node.
    fix: >-
      In the role, use resourceNames to limit this to service accounts that are themselves limited to their own node.
      Then add `serviceaccounts/token: {onlyUnbound: true}` to the agent's objects.resources.
    rules:
      - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}

  # No rule grants this. It applies if a DaemonSet's pods use a Secret that has another service account's token.
  - name: token-secret
    reach: cluster
    summary: mounts another token
    leadsTo: An attacker can read the long-lived token of another service account in this Secret.
    fix: Remove the Secret from the pod, and delete it.

  # The NodeRestriction admission plugin checks these requests only if they come from a kubelet.
  - name: pod-certificates
    reach: cluster
    summary: gets any pod's certificate
    leadsTo: An attacker can have a certificate issued in the name of any pod, on any node.
    fix: *move
    rules:
      - {apiGroups: [certificates.k8s.io], resources: [podcertificaterequests], verbs: [create]}

  - name: service-accounts
    reach: cluster
    summary: edits service accounts
    leadsTo: >-
      An attacker can add any Secret in the namespace to a service account's imagePullSecrets, and so let their kubelet
      read it. They can also change which cloud role the service account's pods get.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [serviceaccounts], verbs: [update, patch]}

  - name: scheduling
    reach: cluster
    summary: schedules any pod
    leadsTo: An attacker can put any pending pod on their own node, and so get that pod's token and Secrets.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [pods/binding, bindings], verbs: [create]}

  - name: volumes
    reach: cluster
    summary: defines volumes
    leadsTo: >-
      An attacker can make their kubelet read any Secret that a volume refers to, or give other pods a volume of their
      choice.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [persistentvolumes], verbs: *writes, clusterScoped: true}
      - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [create], clusterScoped: true}

  - name: impersonate
    reach: cluster
    pastAdmission: true
    summary: impersonates others
    leadsTo: An attacker can act as another user, or as this service account on another node.
    fix: &remove Remove the permission from the role.
    rules:
      - {apiGroups: [""], resources: [users, groups], verbs: [impersonate], clusterScoped: true}
      - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
      - apiGroups: [authentication.k8s.io]
        resources: [userextras/authentication.kubernetes.io/node-name]
        verbs: [impersonate]
        clusterScoped: true

  # Constrained impersonation, from Kubernetes 1.35. It reaches as far as the role's impersonate-on verbs do.
  # impersonate:associated-node is not listed, because it gives only what the node's own kubelet has.
  - name: impersonate-on
    reach: cluster
    pastAdmission: true
    summary: impersonates others
    leadsTo: An attacker can act as another user, for the requests that the role's impersonate-on verbs allow.
    fix: Use impersonate:associated-node instead, or limit the impersonate-on verbs to ordinary reads.
    rules:
      - {apiGroups: [authentication.k8s.io], resources: [users], verbs: ["impersonate:user-info"], clusterScoped: true}
      - {apiGroups: [authentication.k8s.io], resources: [serviceaccounts], verbs: ["impersonate:serviceaccount"]}
      - apiGroups: [authentication.k8s.io]
        resources: [nodes]
        verbs: ["impersonate:arbitrary-node"]
        clusterScoped: true

  - name: node-certs
    reach: cluster
    pastAdmission: true
    summary: gets kubelet certificates
    leadsTo: An attacker can get the client certificate of any node's kubelet.
    fix: *remove
    with: {apiGroup: certificates.k8s.io, resource: certificatesigningrequests, verb: create}
    rules:
      - apiGroups: [certificates.k8s.io]
        resources: [certificatesigningrequests/nodeclient]
        verbs: [create]
        clusterScoped: true

  # The attacker can create the request itself with the kubelet's credential.
  - name: approval
    reach: cluster
    summary: approves certificates
    leadsTo: An attacker can approve a client certificate for any user.
    fix: *move
    with: {apiGroup: certificates.k8s.io, resource: signers, verb: approve}
    rules:
      - apiGroups: [certificates.k8s.io]
        resources: [certificatesigningrequests/approval]
        verbs: [update, patch]
        clusterScoped: true

  - name: aws-auth
    reach: cluster
    summary: edits aws-auth
    leadsTo: On EKS, an attacker can edit the ConfigMap aws-auth to make their node's IAM role an administrator.
    fix: In the role, limit the permission with resourceNames, or grant it only in a namespace other than kube-system.
    rules:
      - {apiGroups: [""], resources: [configmaps], verbs: *writes, namespace: kube-system, resourceNames: [aws-auth]}

  - name: client-cas
    reach: cluster
    summary: edits trusted client CAs
    leadsTo: An attacker can add their own certificate authority, and then act as any user on aggregated API servers.
    fix: In the role, limit the permission with resourceNames, or grant it only in a namespace other than kube-system.
    rules:
      - apiGroups: [""]
        resources: [configmaps]
        resourceNames: [extension-apiserver-authentication]
        verbs: [update, patch]
        namespace: kube-system

  - name: escalate
    reach: cluster
    pastAdmission: true
    summary: grants any permission
    leadsTo: An attacker can grant RBAC permissions that this service account does not have itself.
    fix: *remove
    rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, roles], verbs: [bind]}
      - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [escalate]}
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [escalate], clusterScoped: true}

  - name: grants
    reach: cluster
    summary: writes ClusterRoles
    leadsTo: An attacker can pass this service account's permissions on to a user that no policy restricts.
    fix: *move
    rules:
      - apiGroups: [rbac.authorization.k8s.io]
        resources: [clusterroles, clusterrolebindings]
        verbs: *writes
        clusterScoped: true

  - name: policies
    reach: cluster
    pastAdmission: true
    summary: edits admission policies
    leadsTo: An attacker can remove the admission policy that restricts this service account, or any other.
    fix: *move
    rules:
      - apiGroups: [admissionregistration.k8s.io]
        resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
        verbs: [update, patch, delete, deletecollection]
        clusterScoped: true

  - name: webhooks
    reach: cluster
    summary: edits admission webhooks
    leadsTo: >-
      An attacker can read or change what other users send to the API server, including their Secrets and pods, or turn
      off other admission checks.
    fix: *move
    rules:
      - apiGroups: [admissionregistration.k8s.io]
        resources: [validatingwebhookconfigurations]
        verbs: *all
        clusterScoped: true
      - apiGroups: [admissionregistration.k8s.io]
        resources: [mutatingwebhookconfigurations, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
        verbs: *writes
        clusterScoped: true

  - name: api-services
    reach: cluster
    summary: replaces API groups
    leadsTo: An attacker can answer in place of the API server for a whole API group, such as the one for DaemonSets.
    fix: *move
    rules:
      - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: *writes, clusterScoped: true}

  - name: crds
    reach: cluster
    summary: edits CRDs
    leadsTo: >-
      An attacker can add defaults or a conversion webhook, and so change the custom resources that operators act on.
    fix: Install the CustomResourceDefinitions with the agent's chart, and remove the permission from the role.
    rules:
      - apiGroups: [apiextensions.k8s.io]
        resources: [customresourcedefinitions]
        verbs: [update, patch]
        clusterScoped: true

  # No rule grants this. It applies if a binding in the manifests refers to a role that they do not contain.
  - name: missing-role
    reach: unknown
    pastAdmission: true
    summary: has a role that is not in the input
    leadsTo: The role may grant anything.
    fix: Add the role to the input, or scan the cluster.

  # nodeward's policy restricts these once the service account is enforced.
  - name: nodes
    reach: others
    summary: writes other Nodes
    leadsTo: An attacker can taint, cordon or relabel other Nodes, and so drive their pods to the attacker's node.
    fix: >-
      Restrict the agent with nodeward. `nodeward scan -o values` drafts its entry in audit. The risk ends when you set
      that entry's action to enforce.
    rules:
      - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch, update], clusterScoped: true}
      - {apiGroups: [""], resources: [nodes], verbs: [delete, deletecollection, create], clusterScoped: true}

  - name: local-grants
    reach: others
    summary: writes Roles
    leadsTo: >-
      An attacker can pass this service account's permissions in a namespace on to a user that no policy restricts. The
      agent's `objects` then protect nothing.
    fix: *move
    rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: *writes}

  - name: evictions
    reach: others
    summary: deletes or evicts any pod
    leadsTo: An attacker can remove pods from other nodes until they are scheduled on the attacker's node.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [pods], verbs: [delete, deletecollection]}
      - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}

  - name: pod-status
    reach: others
    summary: writes any pod's status
    leadsTo: An attacker can change any pod's labels, address or readiness, and so redirect a Service's traffic.
    fix: *restrict
    rules:
      - {apiGroups: [""], resources: [pods/status], verbs: [update, patch]}

  - name: traffic
    reach: others
    summary: redirects Services
    leadsTo: An attacker can draw other pods' traffic to their node, and read whatever is not encrypted.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [services, endpoints], verbs: *writes}
      - {apiGroups: [""], resources: [services/status], verbs: [update, patch]}
      - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *writes}

  - name: pod-ports
    reach: others
    summary: connects to any pod
    leadsTo: An attacker can connect to the ports of pods on other nodes, regardless of any NetworkPolicy.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [pods/portforward, pods/proxy, services/proxy], verbs: [get, create]}

  - name: logs
    reach: others
    pastAdmission: true
    summary: reads other nodes' logs
    leadsTo: >-
      An attacker can read the logs of pods and nodes elsewhere, with any data or credentials in them. Admission
      policies never see reads, so enforcing does not fix this.
    fix: Remove the permission from the role, and have the agent read the log files of its own node instead.
    rules:
      - {apiGroups: [""], resources: [pods/log], verbs: [get]}
      - {apiGroups: [""], resources: [nodes/log], verbs: [get], clusterScoped: true}

  - name: namespaces
    reach: others
    summary: edits namespaces
    leadsTo: An attacker can change a namespace's labels, and so turn off Pod Security and other admission checks.
    fix: *move
    rules:
      - {apiGroups: [""], resources: [namespaces, namespaces/status], verbs: [update, patch]}
      - {apiGroups: [""], resources: [namespaces/finalize], verbs: [update]}

  - name: leases
    reach: others
    summary: writes any Lease
    leadsTo: An attacker can take over a controller's leader election, or keep a dead node looking alive.
    fix: >-
      If the agent's Lease is named after its node, add `leases.coordination.k8s.io: {nodeField: metadata.name}` to its
      objects.resources. Otherwise limit the permission to the agent's own Lease with resourceNames, and accept the
      remaining risk.
    rules:
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: *all}

  # This is what remains of another permission once `objects` restricts it with onlyAnnotations.
  - name: annotations
    reach: others
    summary: edits a shared annotation
    leadsTo: An attacker can change the listed annotations of an object that all nodes share, such as a lock.
    fix: Accept this risk, unless the agent can work without that annotation.
