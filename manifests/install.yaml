# nodeward in daemonset mode, for Fluid in fluid-system. `make generate` renders
# this from the chart, with the policy ahead of the RBAC.
#
# No image is published: replace localhost/nodeward with the one that you pushed.
apiVersion: v1
kind: Namespace
metadata:
  name: nodeward-system
  labels:
    nodeward.io/system: "true"
    # The DaemonSet uses the host's network and two of its directories.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: nodeward/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "nodeward"
  labels:
    app.kubernetes.io/component: policy
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
    # For `nodeward check`.
    nodeward.io/installation: "{\"confineKubelets\":false,\"driverAccount\":{\"name\":\"fluid-csi\",\"namespace\":\"fluid-system\"},\"mode\":\"daemonset\",\"namespace\":\"nodeward-system\",\"settings\":{\"driver\":{\"labels\":{\"keys\":[\"fluid.io/efc-sessmgr\"],\"prefixes\":[\"fluid.io/f-\"],\"values\":[\"true\"]},\"name\":\"fuse.csi.fluid.io\",\"volumes\":{\"extraLabels\":[{\"attribute\":\"efc_sessmgr_workdir\",\"key\":\"fluid.io/efc-sessmgr\"}],\"keyAttribute\":\"mount_pod_node_selector_key\",\"keyPrefix\":\"fluid.io/f-\",\"nameAttributes\":[\"runtime_namespace\",\"runtime_name\"],\"pathAttribute\":\"fluid_path\",\"pvLabelPrefix\":\"fluid.io/s-\",\"typeAttribute\":\"mount_type\"}},\"mounts\":{\"repair\":true},\"policyName\":\"nodeward\",\"proof\":{\"interval\":\"10m\",\"strict\":false},\"restrictions\":{\"allowedLabels\":[\"*\"],\"maxLabels\":1000,\"pools\":[]},\"startupTaint\":{\"key\":\"\"}},\"stateDir\":\"/run/nodeward\"}"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [nodes, nodes/*]
  matchConditions:
    # The API server converts both Nodes once to match a policy, and three times
    # more to validate. So a write that passes every rule is not matched at all.
    # This expression is generated from the rules below, and adds none of its own.
    - name: confined-account-may-break-a-rule
      expression: |-
        request.userInfo.username in ["system:serviceaccount:nodeward-system:nodeward","system:serviceaccount:fluid-system:fluid-csi"] && !(
        request.operation == 'UPDATE' &&
        size(object.metadata.?labels.orValue({})) + size(oldObject.metadata.?labels.orValue({})) <= 600 &&
        [request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])].all(tokenNodes,
        [oldObject.metadata.?labels.orValue({})].all(oldLabels,
        [object.metadata.?labels.orValue({})].all(newLabels,
        [(size(newLabels) < size(oldLabels) ? [[oldLabels, newLabels]] : [[newLabels, oldLabels]])
        .map(sides, [sides[0]].map(large, [sides[1]].map(small,
          [large.filter(k, k in small ? large[k] != small[k] : true)].map(differing,
            size(large) - size(differing.filter(k, !(k in small))) == size(small) ? differing : differing + small.filter(k, !(k in large))
        )[0])[0])[0])[0]].all(changedKeys,
        [changedKeys.filter(k, k in newLabels)].all(setKeys,
        [changedKeys.filter(k, !(k in oldLabels))].all(addedKeys,
        [false].all(startupTaintRemoved,
        [oldObject.metadata.?annotations.orValue({})].all(annotations,
        ["nodeward.io/allowed-labels" in annotations ?
        annotations["nodeward.io/allowed-labels"].findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 101) :
        ["*"]].all(allowed,
        [allowed.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))].all(allowedPrefixes,
        ["nodeward.io/max-labels" in annotations ?
        [annotations["nodeward.io/max-labels"].findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 2)]
          .map(e, size(e) == 1 && e[0].matches('^[0-9]{1,6}$') ? int(e[0]) : -1)[0] :
        1000].all(quota,
        [dyn(oldObject.metadata).?managedFields.orValue([])].all(oldManagers,
        [dyn(object.metadata).?managedFields.orValue([])].all(newManagers,
        [oldManagers.filter(o, !(o in newManagers))].all(departed,
        [size(newManagers.filter(n, n.operation == 'Update')) >= 10].all(managersAtCap,
        [setKeys.map(k, 'f:' + k)].all(gainedFields,
        (request.operation == 'UPDATE' || request.?subResource.orValue('') != '') &&
        (request.?subResource.orValue('') == '') &&
        (size(tokenNodes) == 1) &&
        (tokenNodes == [request.name]) &&
        (object.spec == oldObject.spec || startupTaintRemoved &&
        dyn(object.spec).all(f, f in ["taints"] || f in dyn(oldObject.spec) && dyn(object.spec)[f] == dyn(oldObject.spec)[f]) &&
        dyn(oldObject.spec).all(f, f in ["taints"] || f in dyn(object.spec))) &&
        (object.metadata.?annotations.orValue({}) == annotations) &&
        (dyn(object.metadata).all(f, f in ["labels","annotations","managedFields","resourceVersion"] || f in dyn(oldObject.metadata) && dyn(object.metadata)[f] == dyn(oldObject.metadata)[f]) &&
        dyn(oldObject.metadata).all(f, f in ["labels","annotations","managedFields","resourceVersion"] || f in dyn(object.metadata))) &&
        (changedKeys.all(k, (k.startsWith("fluid.io/f-") || k in ["fluid.io/efc-sessmgr"]))) &&
        (setKeys.all(k, newLabels[k] in ["true"])) &&
        (size(addedKeys) == 0 || !("nodeward.io/allowed-labels" in annotations) ||
        size(allowed) <= 100 && allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))) &&
        (addedKeys.all(k, allowedPrefixes.exists(p, k.startsWith(p)) || k in allowed)) &&
        (size(addedKeys) == 0 || quota >= 0) &&
        (size(addedKeys) == 0 || size(newLabels) <= quota ||
        size(newLabels.filter(k, (k.startsWith("fluid.io/f-") || k in ["fluid.io/efc-sessmgr"]))) <= quota) &&
        (newManagers.all(n, n in oldManagers ||
        [n.operation == 'Update' && !has(n.subresource)].all(writer,
        [writer ? gainedFields + (size(oldLabels) == 0 ? ['.'] : []) : []].all(spare,
        [writer && startupTaintRemoved].all(taints,
        [departed.filter(o, n.operation == o.operation && (n.?manager == o.?manager && n.?subresource == o.?subresource && n.?apiVersion == o.?apiVersion ||
          n.?manager == optional.of('ancient-changes') && n.operation == 'Update' && managersAtCap))].all(sources,
        (taints || sources.exists(o, o.?time == n.?time) ||
          writer && gainedFields.exists(f, f in n.fieldsV1[?'f:metadata'][?'f:labels'].orValue({}))) &&
        [n.fieldsV1].all(t1, [sources.map(o, o.fieldsV1)].all(s1,
        t1.all(k1, s1.exists(s, k1 in s && s[k1] == t1[k1]) ||
          [size(t1[k1]) == 0 ? dyn({'.': {}}) : t1[k1]].all(t2,
          [s1.map(s, k1 in s, size(s[k1]) == 0 ? dyn({'.': {}}) : s[k1])].all(s2,
        t2.all(k2, s2.exists(s, k2 in s && s[k2] == t2[k2]) ||
          k1 == 'f:spec' && k2 == 'f:taints' && taints && size(t2[k2]) == 0 ||
          [size(t2[k2]) == 0 ? dyn({'.': {}}) : t2[k2]].all(t3,
          [s2.map(s, k2 in s, size(s[k2]) == 0 ? dyn({'.': {}}) : s[k2])].all(s3,
        [size(s3) > 0 ? s3[0] : {}].all(first, t3.all(k3, k3 in first && first[k3] == t3[k3] || s3.exists(s, k3 in s && s[k3] == t3[k3]) ||
          k1 == 'f:metadata' && k2 == 'f:labels' && k3 in spare && size(t3[k3]) == 0 ||
          [size(t3[k3]) == 0 ? dyn({'.': {}}) : t3[k3]].all(t4,
          [s3.map(s, k3 in s, size(s[k3]) == 0 ? dyn({'.': {}}) : s[k3])].all(s4,
        t4.all(k4, s4.exists(s, k4 in s && s[k4] == t4[k4]) ||
          [size(t4[k4]) == 0 ? dyn({'.': {}}) : t4[k4]].all(t5,
          [s4.map(s, k4 in s, size(s[k4]) == 0 ? dyn({'.': {}}) : s[k4])].all(s5,
        t5.all(k5, s5.exists(s, k5 in s && s[k5] == t5[k5]))))))))))))))))))))))) &&
        ([changedKeys.map(k, 'f:' + k) + (size(newLabels) == 0 ? ['.'] : [])].all(spare,
        [startupTaintRemoved].all(taints,
        departed.all(o, [o.fieldsV1].all(t1,
        [newManagers.map(n, n.operation == o.operation && (n.?manager == o.?manager && n.?subresource == o.?subresource && n.?apiVersion == o.?apiVersion ||
          n.?manager == optional.of('ancient-changes') && n.operation == 'Update' && managersAtCap), n.fieldsV1)].all(s1,
        t1.all(k1, s1.exists(s, k1 in s && s[k1] == t1[k1]) ||
          [size(t1[k1]) == 0 ? dyn({'.': {}}) : t1[k1]].all(t2,
          [s1.map(s, k1 in s, size(s[k1]) == 0 ? dyn({'.': {}}) : s[k1])].all(s2,
        t2.all(k2, s2.exists(s, k2 in s && s[k2] == t2[k2]) ||
          k1 == 'f:spec' && k2 == 'f:taints' && taints && size(t2[k2]) == 0 ||
          [size(t2[k2]) == 0 ? dyn({'.': {}}) : t2[k2]].all(t3,
          [s2.map(s, k2 in s, size(s[k2]) == 0 ? dyn({'.': {}}) : s[k2])].all(s3,
        [size(s3) > 0 ? s3[0] : {}].all(first, t3.all(k3, k3 in first && first[k3] == t3[k3] || s3.exists(s, k3 in s && s[k3] == t3[k3]) ||
          k1 == 'f:metadata' && k2 == 'f:labels' && k3 in spare && size(t3[k3]) == 0 ||
          [size(t3[k3]) == 0 ? dyn({'.': {}}) : t3[k3]].all(t4,
          [s3.map(s, k3 in s, size(s[k3]) == 0 ? dyn({'.': {}}) : s[k3])].all(s4,
        t4.all(k4, s4.exists(s, k4 in s && s[k4] == t4[k4]) ||
          [size(t4[k4]) == 0 ? dyn({'.': {}}) : t4[k4]].all(t5,
          [s4.map(s, k4 in s, size(s[k4]) == 0 ? dyn({'.': {}}) : s[k4])].all(s5,
        t5.all(k5, s5.exists(s, k5 in s && s[k5] == t5[k5]))))))))))))))))))))) &&
        true)))))))))))))))))
  variables:
    - name: tokenNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
  
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: newLabels
      expression: object.metadata.?labels.orValue({})
    # Walking the labels is most of what these rules cost. So only the larger side
    # is walked, unless counting shows that the other has keys of its own.
    - name: changedKeys
      expression: |-
        (size(variables.newLabels) < size(variables.oldLabels) ? [[variables.oldLabels, variables.newLabels]] : [[variables.newLabels, variables.oldLabels]])
        .map(sides, [sides[0]].map(large, [sides[1]].map(small,
          [large.filter(k, k in small ? large[k] != small[k] : true)].map(differing,
            size(large) - size(differing.filter(k, !(k in small))) == size(small) ? differing : differing + small.filter(k, !(k in large))
        )[0])[0])[0])[0]
    - name: setKeys
      expression: variables.changedKeys.filter(k, k in variables.newLabels)
    - name: addedKeys
      expression: variables.changedKeys.filter(k, !(k in variables.oldLabels))
  
    - name: startupTaintRemoved
      expression: |-
        false
  
    - name: annotations
      expression: oldObject.metadata.?annotations.orValue({})
    - name: allowed
      expression: |-
        "nodeward.io/allowed-labels" in variables.annotations ?
        variables.annotations["nodeward.io/allowed-labels"].findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 101) :
        ["*"]
    - name: allowedPrefixes
      expression: variables.allowed.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
    # -1 stands for an annotation that cannot be read.
    - name: quota
      expression: |-
        "nodeward.io/max-labels" in variables.annotations ?
        [variables.annotations["nodeward.io/max-labels"].findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 2)]
          .map(e, size(e) == 1 && e[0].matches('^[0-9]{1,6}$') ? int(e[0]) : -1)[0] :
        1000
  
    - name: oldManagers
      expression: dyn(oldObject.metadata).?managedFields.orValue([])
    - name: newManagers
      expression: dyn(object.metadata).?managedFields.orValue([])
    - name: departed
      expression: variables.oldManagers.filter(o, !(o in variables.newManagers))
    - name: managersAtCap
      expression: size(variables.newManagers.filter(n, n.operation == 'Update')) >= 10
    - name: gainedFields
      expression: variables.setKeys.map(k, 'f:' + k)
  validations:
    - expression: request.operation == 'UPDATE' || request.?subResource.orValue('') != ''
      reason: Forbidden
      message: "nodeward/operation: this account may not create or delete Nodes"
    - expression: request.?subResource.orValue('') == ''
      reason: Forbidden
      message: "nodeward/subresource: this account may not use a Node's subresources"
    - expression: size(variables.tokenNodes) == 1
      reason: Forbidden
      message: "nodeward/node-claim: the token names no node; use a projected token of a running pod"
    - expression: variables.tokenNodes == [request.name]
      reason: Forbidden
      message: "nodeward/own-node: the token may change only the Node that it is bound to"
    - expression: |-
        object.spec == oldObject.spec || variables.startupTaintRemoved &&
        dyn(object.spec).all(f, f in ["taints"] || f in dyn(oldObject.spec) && dyn(object.spec)[f] == dyn(oldObject.spec)[f]) &&
        dyn(oldObject.spec).all(f, f in ["taints"] || f in dyn(object.spec))
      reason: Forbidden
      message: "nodeward/spec: this account may not change a Node's spec"
    - expression: object.metadata.?annotations.orValue({}) == variables.annotations
      reason: Forbidden
      message: "nodeward/annotations: this account may not change a Node's annotations"
    - expression: |-
        dyn(object.metadata).all(f, f in ["labels","annotations","managedFields","resourceVersion"] || f in dyn(oldObject.metadata) && dyn(object.metadata)[f] == dyn(oldObject.metadata)[f]) &&
        dyn(oldObject.metadata).all(f, f in ["labels","annotations","managedFields","resourceVersion"] || f in dyn(object.metadata))
      reason: Forbidden
      message: "nodeward/metadata: of a Node's metadata, this account may change only labels"
    - expression: |-
        variables.changedKeys.all(k, (k.startsWith("fluid.io/f-") || k in ["fluid.io/efc-sessmgr"]))
      reason: Forbidden
      message: "nodeward/label-key: this account may change only the labels that it owns; see the chart's driver.labels"
    - expression: |-
        variables.setKeys.all(k, variables.newLabels[k] in ["true"])
      reason: Forbidden
      message: "nodeward/label-value: the label's value is not an allowed one; see the chart's driver.labels.values"
  
    # Restrictions bind additions only, so tightening one never blocks a removal.
    - expression: |-
        size(variables.addedKeys) == 0 || !("nodeward.io/allowed-labels" in variables.annotations) ||
        size(variables.allowed) <= 100 && variables.allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))
      reason: Forbidden
      message: "nodeward/allowed-labels-syntax: Node annotation nodeward.io/allowed-labels cannot be read; list at most 100 label keys, or prefixes that end in *"
    - expression: variables.addedKeys.all(k, variables.allowedPrefixes.exists(p, k.startsWith(p)) || k in variables.allowed)
      reason: Forbidden
      message: "nodeward/allowed-labels: nodeward.io/allowed-labels on this Node does not list the label; add it to that annotation"
    - expression: size(variables.addedKeys) == 0 || variables.quota >= 0
      reason: Forbidden
      message: "nodeward/max-labels-syntax: Node annotation nodeward.io/max-labels cannot be read; make it one number of up to six digits"
    - expression: |-
        size(variables.addedKeys) == 0 || size(variables.newLabels) <= variables.quota ||
        size(variables.newLabels.filter(k, (k.startsWith("fluid.io/f-") || k in ["fluid.io/efc-sessmgr"]))) <= variables.quota
      reason: Forbidden
      message: "nodeward/max-labels: nodeward.io/max-labels on this Node leaves no room for the label; raise that annotation"
  
    # Clients can write managedFields, yet the server rewrites it on honest writes
    # too. So an entry may gain only what this write sets, and only by an update;
    # it may lose only what this write changes; and past ten, entries may merge.
    - expression: |-
        variables.newManagers.all(n, n in variables.oldManagers ||
        [n.operation == 'Update' && !has(n.subresource)].all(writer,
        [writer ? variables.gainedFields + (size(variables.oldLabels) == 0 ? ['.'] : []) : []].all(spare,
        [writer && variables.startupTaintRemoved].all(taints,
        [variables.departed.filter(o, n.operation == o.operation && (n.?manager == o.?manager && n.?subresource == o.?subresource && n.?apiVersion == o.?apiVersion ||
          n.?manager == optional.of('ancient-changes') && n.operation == 'Update' && variables.managersAtCap))].all(sources,
        (taints || sources.exists(o, o.?time == n.?time) ||
          writer && variables.gainedFields.exists(f, f in n.fieldsV1[?'f:metadata'][?'f:labels'].orValue({}))) &&
        [n.fieldsV1].all(t1, [sources.map(o, o.fieldsV1)].all(s1,
        t1.all(k1, s1.exists(s, k1 in s && s[k1] == t1[k1]) ||
          [size(t1[k1]) == 0 ? dyn({'.': {}}) : t1[k1]].all(t2,
          [s1.map(s, k1 in s, size(s[k1]) == 0 ? dyn({'.': {}}) : s[k1])].all(s2,
        t2.all(k2, s2.exists(s, k2 in s && s[k2] == t2[k2]) ||
          k1 == 'f:spec' && k2 == 'f:taints' && taints && size(t2[k2]) == 0 ||
          [size(t2[k2]) == 0 ? dyn({'.': {}}) : t2[k2]].all(t3,
          [s2.map(s, k2 in s, size(s[k2]) == 0 ? dyn({'.': {}}) : s[k2])].all(s3,
        [size(s3) > 0 ? s3[0] : {}].all(first, t3.all(k3, k3 in first && first[k3] == t3[k3] || s3.exists(s, k3 in s && s[k3] == t3[k3]) ||
          k1 == 'f:metadata' && k2 == 'f:labels' && k3 in spare && size(t3[k3]) == 0 ||
          [size(t3[k3]) == 0 ? dyn({'.': {}}) : t3[k3]].all(t4,
          [s3.map(s, k3 in s, size(s[k3]) == 0 ? dyn({'.': {}}) : s[k3])].all(s4,
        t4.all(k4, s4.exists(s, k4 in s && s[k4] == t4[k4]) ||
          [size(t4[k4]) == 0 ? dyn({'.': {}}) : t4[k4]].all(t5,
          [s4.map(s, k4 in s, size(s[k4]) == 0 ? dyn({'.': {}}) : s[k4])].all(s5,
        t5.all(k5, s5.exists(s, k5 in s && s[k5] == t5[k5]))))))))))))))))))))))
      reason: Forbidden
      message: "nodeward/managed-fields: this account may not add to managedFields; use a merge patch of labels, not server-side apply"
    - expression: |-
        [variables.changedKeys.map(k, 'f:' + k) + (size(variables.newLabels) == 0 ? ['.'] : [])].all(spare,
        [variables.startupTaintRemoved].all(taints,
        variables.departed.all(o, [o.fieldsV1].all(t1,
        [variables.newManagers.map(n, n.operation == o.operation && (n.?manager == o.?manager && n.?subresource == o.?subresource && n.?apiVersion == o.?apiVersion ||
          n.?manager == optional.of('ancient-changes') && n.operation == 'Update' && variables.managersAtCap), n.fieldsV1)].all(s1,
        t1.all(k1, s1.exists(s, k1 in s && s[k1] == t1[k1]) ||
          [size(t1[k1]) == 0 ? dyn({'.': {}}) : t1[k1]].all(t2,
          [s1.map(s, k1 in s, size(s[k1]) == 0 ? dyn({'.': {}}) : s[k1])].all(s2,
        t2.all(k2, s2.exists(s, k2 in s && s[k2] == t2[k2]) ||
          k1 == 'f:spec' && k2 == 'f:taints' && taints && size(t2[k2]) == 0 ||
          [size(t2[k2]) == 0 ? dyn({'.': {}}) : t2[k2]].all(t3,
          [s2.map(s, k2 in s, size(s[k2]) == 0 ? dyn({'.': {}}) : s[k2])].all(s3,
        [size(s3) > 0 ? s3[0] : {}].all(first, t3.all(k3, k3 in first && first[k3] == t3[k3] || s3.exists(s, k3 in s && s[k3] == t3[k3]) ||
          k1 == 'f:metadata' && k2 == 'f:labels' && k3 in spare && size(t3[k3]) == 0 ||
          [size(t3[k3]) == 0 ? dyn({'.': {}}) : t3[k3]].all(t4,
          [s3.map(s, k3 in s, size(s[k3]) == 0 ? dyn({'.': {}}) : s[k3])].all(s4,
        t4.all(k4, s4.exists(s, k4 in s && s[k4] == t4[k4]) ||
          [size(t4[k4]) == 0 ? dyn({'.': {}}) : t4[k4]].all(t5,
          [s4.map(s, k4 in s, size(s[k4]) == 0 ? dyn({'.': {}}) : s[k4])].all(s5,
        t5.all(k5, s5.exists(s, k5 in s && s[k5] == t5[k5]))))))))))))))))))))
      reason: Forbidden
      message: "nodeward/managed-fields: this account may not take fields from their managers; leave managedFields out of the request"
---
# Source: nodeward/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "nodeward"
  labels:
    app.kubernetes.io/component: policy
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
spec:
  policyName: "nodeward"
  validationActions: [Deny]
---
# Source: nodeward/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "nodeward"
  namespace: "nodeward-system"
  labels:
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
automountServiceAccountToken: false
---
# Source: nodeward/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
  name: nodeward
rules:
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
    - watch
    - patch
  - apiGroups:
    - ""
    resources:
    - persistentvolumes
    verbs:
    - get
---
# Source: nodeward/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
  name: nodeward
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "nodeward"
subjects:
  - kind: ServiceAccount
    name: "nodeward"
    namespace: "nodeward-system"
---
# Source: nodeward/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
  name: nodeward-events
  namespace: default
rules:
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
---
# Source: nodeward/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
  name: nodeward-events
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "nodeward-events"
subjects:
  - kind: ServiceAccount
    name: "nodeward"
    namespace: "nodeward-system"
---
# Source: nodeward/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "nodeward"
  namespace: "nodeward-system"
  labels:
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
data:
  settings.yaml: |
    driver:
      labels:
        keys:
        - fluid.io/efc-sessmgr
        prefixes:
        - fluid.io/f-
        values:
        - "true"
      name: fuse.csi.fluid.io
      volumes:
        extraLabels:
        - attribute: efc_sessmgr_workdir
          key: fluid.io/efc-sessmgr
        keyAttribute: mount_pod_node_selector_key
        keyPrefix: fluid.io/f-
        nameAttributes:
        - runtime_namespace
        - runtime_name
        pathAttribute: fluid_path
        pvLabelPrefix: fluid.io/s-
        typeAttribute: mount_type
    mounts:
      repair: true
    policyName: nodeward
    proof:
      interval: 10m
      strict: false
    restrictions:
      allowedLabels:
      - '*'
      maxLabels: 1000
      pools: []
    startupTaint:
      key: ""
---
# Source: nodeward/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "nodeward"
  namespace: "nodeward-system"
  labels:
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    nodeward.io/system: "true"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeward
      app.kubernetes.io/instance: "nodeward"
  updateStrategy:
    type: RollingUpdate
    # No surge: two pods cannot share a node's port.
    rollingUpdate:
      maxUnavailable: "10%"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: nodeward
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: v0.1.0
        nodeward.io/sidecar: "true"
        nodeward.io/system: "true"
      annotations:
        nodeward.io/settings-checksum: caffb1b6c83a11e0d8188e118fc21eab3de10e562d995476c23f42bd0bbcfa4d
    spec:
      serviceAccountName: "nodeward"
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      # The node's address is the only one that outlives this pod, and the driver reads it once.
      hostNetwork: true
      priorityClassName: "system-node-critical"
      initContainers:
        # The kubelet makes the state directory for root.
        - name: prepare
          image: "localhost/nodeward:v0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          args: [prepare]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - name: state
              mountPath: /run/nodeward
      containers:
        - name: nodeward
          image: "localhost/nodeward:v0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          args:
            - serve
            - --node-name=$(NODE_NAME)
            - --state-dir=/run/nodeward
            # The brackets suit both address families.
            - --listen=[$(HOST_IP)]:9741
            - --http-endpoint=[$(HOST_IP)]:9742
            - --settings=/etc/nodeward/settings.yaml
            - --kubelet-dir=/sealed/kubelet
            - --logging-format=text
            - --v=0
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: HOST_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          ports:
            - name: kubeconfig
              containerPort: 9741
            - name: nodeward-http
              containerPort: 9742
          livenessProbe:
            httpGet: {path: /healthz, port: nodeward-http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: nodeward-http}
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: settings
              mountPath: /etc/nodeward
              readOnly: true
            - name: state
              mountPath: /run/nodeward
            # /sealed is root's alone in the image, so the pods' mounts show in
            # the mount table while their files stay out of reach.
            - name: pods
              mountPath: /sealed/kubelet/pods
              mountPropagation: HostToContainer
              readOnly: true
      volumes:
        - name: token
          projected:
            sources:
              # Not the automounted token's 3607 s, which the API server extends to a year.
              - serviceAccountToken:
                  path: token
                  expirationSeconds: 3600
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - {key: ca.crt, path: ca.crt}
        - name: settings
          configMap:
            name: "nodeward"
        - name: state
          hostPath:
            path: "/run/nodeward"
            type: DirectoryOrCreate
        # OrCreate, so that a wrong kubeletDir costs the view of mounts and not the pod.
        - name: pods
          hostPath:
            path: "/var/lib/kubelet/pods"
            type: DirectoryOrCreate
