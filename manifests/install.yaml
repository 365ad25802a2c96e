# nodeward in daemonset mode, for Fluid in fluid-system. `make generate` renders
# this from the chart, with the policy ahead of the RBAC.
#
# Where the image is localhost/nodeward, replace it with the one that you pushed.
# Do not move these objects to another namespace: the policy names their account.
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
    app.kubernetes.io/version: v0.3.0
    nodeward.io/system: "true"
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
    # For `nodeward scan` and `nodeward check`.
    nodeward.io/checksum: "3a784f00c6139784ba1624737ef030ff923d3734802c3ff102dd2ce47f4c9b43"
    nodeward.io/installation: "{\"accepted\":[],\"actions\":{\"system:serviceaccount:fluid-system:fluid-csi\":\"enforce\",\"system:serviceaccount:nodeward-system:nodeward\":\"enforce\"},\"auditOnly\":false,\"confineKubelets\":false,\"driverAccount\":{\"name\":\"fluid-csi\",\"namespace\":\"fluid-system\"},\"entries\":{},\"holdsKubelets\":true,\"mode\":\"daemonset\",\"namespace\":\"nodeward-system\",\"noDriver\":false,\"objects\":{\"audit\":{},\"enforce\":{}},\"releaseName\":\"nodeward\",\"settings\":{\"driver\":{\"labels\":{\"keys\":[\"fluid.io/efc-sessmgr\"],\"prefixes\":[\"fluid.io/f-\"],\"values\":[\"true\"]},\"name\":\"fuse.csi.fluid.io\",\"volumes\":{\"extraLabels\":[{\"attribute\":\"efc_sessmgr_workdir\",\"key\":\"fluid.io/efc-sessmgr\"}],\"keyAttribute\":\"mount_pod_node_selector_key\",\"keyPrefix\":\"fluid.io/f-\",\"nameAttributes\":[\"runtime_namespace\",\"runtime_name\"],\"pathAttribute\":\"fluid_path\",\"pvLabelPrefix\":\"fluid.io/s-\",\"typeAttribute\":\"mount_type\"}},\"mounts\":{\"repair\":true},\"policyName\":\"nodeward\",\"proof\":{\"interval\":\"10m\",\"strict\":false},\"restrictions\":{\"allowedLabels\":[\"*\"],\"maxLabels\":1000,\"pools\":[]},\"startupTaint\":{\"key\":\"\"}},\"stateDir\":\"/run/nodeward\",\"topChart\":true,\"unlisted\":{\"action\":\"\",\"except\":[]},\"valuesKey\":\"\"}"
    nodeward.io/values: "{\"accepted\":[],\"affinity\":{\"nodeAffinity\":{\"requiredDuringSchedulingIgnoredDuringExecution\":{\"nodeSelectorTerms\":[{\"matchExpressions\":[{\"key\":\"type\",\"operator\":\"NotIn\",\"values\":[\"virtual-kubelet\"]}]}]}}},\"agents\":{},\"auditOnly\":false,\"commonLabels\":{},\"driver\":{\"action\":\"enforce\",\"enabled\":true,\"labels\":{\"keys\":[\"fluid.io/efc-sessmgr\"],\"prefixes\":[\"fluid.io/f-\"],\"values\":[\"true\"]},\"name\":\"fuse.csi.fluid.io\",\"serviceAccount\":{\"name\":\"fluid-csi\",\"namespace\":\"fluid-system\"},\"transitionalGrant\":false,\"volumes\":{\"extraLabels\":[{\"attribute\":\"efc_sessmgr_workdir\",\"key\":\"fluid.io/efc-sessmgr\"}],\"keyAttribute\":\"mount_pod_node_selector_key\",\"keyPrefix\":\"fluid.io/f-\",\"nameAttributes\":[\"runtime_namespace\",\"runtime_name\"],\"pathAttribute\":\"fluid_path\",\"pvLabelPrefix\":\"fluid.io/s-\",\"typeAttribute\":\"mount_type\"}},\"enabled\":true,\"fullnameOverride\":\"\",\"image\":{\"digest\":\"\",\"pullPolicy\":\"IfNotPresent\",\"pullSecrets\":[],\"repository\":\"localhost/nodeward\",\"tag\":\"\"},\"kubeletDir\":\"/var/lib/kubelet\",\"logging\":{\"format\":\"text\",\"verbosity\":0},\"maxUnavailable\":\"10%\",\"mode\":\"daemonset\",\"monitoring\":{\"dashboard\":{\"enabled\":false,\"labels\":{}},\"podMonitor\":{\"enabled\":false,\"labels\":{}},\"rules\":{\"enabled\":false,\"labels\":{}}},\"mounts\":{\"enabled\":true,\"repair\":true},\"nodeSelector\":{\"kubernetes.io/os\":\"linux\"},\"podAnnotations\":{},\"ports\":{\"http\":9742,\"kubeconfig\":9741},\"priorityClass\":{\"name\":\"system-node-critical\",\"quota\":false},\"proof\":{\"interval\":\"10m\",\"strict\":false},\"rbac\":{\"nodeAccess\":true},\"resources\":{\"limits\":{\"memory\":\"128Mi\"},\"requests\":{\"cpu\":\"10m\",\"memory\":\"32Mi\"}},\"restrictions\":{\"allowedLabels\":[\"*\"],\"confineKubelets\":false,\"maxLabels\":1000,\"pools\":[]},\"seLinuxOptions\":{},\"startupTaint\":{\"key\":\"\"},\"stateDir\":\"/run/nodeward\",\"tolerations\":[{\"operator\":\"Exists\"}],\"unlisted\":{\"action\":\"\",\"except\":[]}}"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["v1"]
        operations: ["*"]
        resources: ["nodes","nodes/*"]
        scope: "*"
  matchConditions:
    # A match condition cannot use variables, so the usernames are written into it.
    - name: confined-account
      expression: |-
        request.userInfo.username in [
          "system:serviceaccount:fluid-system:fluid-csi",
          "system:serviceaccount:nodeward-system:nodeward"
        ]
  variables:
    # The chart's values.
    - name: profiles
      expression: |-
        {
          "system:serviceaccount:fluid-system:fluid-csi": [
            "label fluid.io/efc-sessmgr",
            "label fluid.io/f-*"
          ],
          "system:serviceaccount:nodeward-system:nodeward": [
            "label fluid.io/efc-sessmgr",
            "label fluid.io/f-*"
          ]
        }
    - name: unlistedProfile
      expression: |-
        []
    - name: driverAccounts
      expression: |-
        [
          "system:serviceaccount:fluid-system:fluid-csi",
          "system:serviceaccount:nodeward-system:nodeward"
        ]
    - name: driverLabels
      expression: |-
        {
          "keys": [
            "fluid.io/efc-sessmgr"
          ],
          "prefixes": [
            "fluid.io/f-"
          ],
          "values": [
            "true"
          ]
        }
    - name: poolKeys
      expression: |-
        []
    - name: restrictions
      expression: |-
        {
          "allowedLabels": "*",
          "maxLabels": "1000"
        }
    - name: pools
      expression: |-
        []
    - name: sources
      expression: |-
        {
          "system:serviceaccount:fluid-system:fluid-csi": "driver.labels",
          "system:serviceaccount:nodeward-system:nodeward": "driver.labels"
        }
  
    # The Node before and after. One that registers has no old object.
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: newLabels
      expression: object.metadata.?labels.orValue({})
    # Walking the labels is most of the policy's cost. So the smaller set is walked only if the count shows that it has keys of its own,
    # and the walk reads the Node itself, which is quicker than a variable.
    - name: moreLabels
      expression: "size(dyn(variables).newLabels) >= size(dyn(variables).oldLabels) ? dyn(variables).newLabels : dyn(variables).oldLabels"
    - name: fewerLabels
      expression: "size(dyn(variables).newLabels) >= size(dyn(variables).oldLabels) ? dyn(variables).oldLabels : dyn(variables).newLabels"
    - name: changedOfMore
      expression: |-
        dyn(variables).newLabels == dyn(variables).oldLabels ? [] :
        dyn(variables).moreLabels.filter(k, oldObject == null || object.metadata.?labels[?k] != oldObject.metadata.?labels[?k])
    - name: changedLabels
      expression: |-
        dyn(variables).changedOfMore + (
          size(dyn(variables).moreLabels) - size(dyn(variables).changedOfMore.filter(k, !(k in dyn(variables).fewerLabels))) == size(dyn(variables).fewerLabels) ? [] :
          dyn(variables).fewerLabels.filter(k, !(k in dyn(variables).moreLabels)))
    
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: newAnnotations
      expression: object.metadata.?annotations.orValue({})
    
    # Clients can write managedFields, and the server rewrites it on honest writes too.
    - name: oldManagers
      expression: "oldObject == null ? [] : dyn(oldObject.metadata).?managedFields.orValue([])"
    - name: newManagers
      expression: dyn(object.metadata).?managedFields.orValue([])
    # Past ten updaters the server merges the oldest into ancient-changes. Where another is as old as that, it may drop it instead.
    - name: oldUpdaters
      expression: dyn(variables).oldManagers.filter(m, m.operation != 'Apply')
    - name: lastingUpdaters
      expression: |-
        dyn(variables).oldUpdaters.filter(m, size(dyn(variables).oldUpdaters) < 10 || m.?manager.orValue('') != 'ancient-changes' ||
          m == dyn(variables).oldUpdaters[0] && m.?time != dyn(variables).oldUpdaters[9].?time)
    # The rest supports the rule in metadata-rules.yaml. An "anchor" is a key of Kubernetes' or nodeward's own that an
    # updater lists. These variables say, for labels and for annotations, whether the request leaves none.
    - name: hadAnchor
      expression: |-
        ['f:labels', 'f:annotations'].filter(f, dyn(variables).lastingUpdaters.exists(m, !(m in dyn(variables).newManagers) &&
          m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
    - name: changesAnApplier
      expression: dyn(variables).oldManagers.exists(m, m.operation == 'Apply' && !(m in dyn(variables).newManagers))
    - name: withoutAnchor
      expression: |-
        ['f:labels', 'f:annotations'].filter(f, (f in dyn(variables).hadAnchor || dyn(variables).changesAnApplier) &&
          !dyn(variables).newManagers.exists(m, m.operation == 'Update' &&
            m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
    - name: importantKeys
      expression: |-
        {
          'f:labels': dyn(dyn(variables).newLabels.filter(k,
            k in dyn(variables).poolKeys || k.contains('kubernetes.io/') || k.contains('nodeward.io/'))),
          'f:annotations': dyn(dyn(variables).newAnnotations.filter(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/')))
        }
    # True if an important key had an anchor or an applier, and now has neither.
    - name: exposesAKey
      expression: |-
        dyn(variables).withoutAnchor.exists(f, dyn(variables).importantKeys[f].exists(k,
          !dyn(variables).newManagers.exists(m, m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()) &&
          (f in dyn(variables).hadAnchor || !(k in dyn(variables).changedLabels) &&
            dyn(variables).oldManagers.exists(m, m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()))))
  
    # What else the request changes.
    - name: changedAnnotations
      expression: |-
        dyn(variables).newAnnotations.filter(k, dyn(variables).newAnnotations[?k] != dyn(variables).oldAnnotations[?k]) +
        dyn(variables).oldAnnotations.filter(k, !(k in dyn(variables).newAnnotations))
    
    # A taint whose value, effect or time changes counts as removed and added.
    - name: oldTaints
      expression: oldObject.spec.?taints.orValue([])
    - name: newTaints
      expression: object.spec.?taints.orValue([])
    - name: addedTaints
      expression: dyn(variables).newTaints.map(t, !(t in dyn(variables).oldTaints), t.key)
    - name: removedTaints
      expression: dyn(variables).oldTaints.map(t, !(t in dyn(variables).newTaints), t.key)
    
    # The next two lists may hold repeats, so a second copy of an entry is a change too.
    - name: oldConditions
      expression: oldObject.status.?conditions.orValue([])
    - name: newConditions
      expression: object.status.?conditions.orValue([])
    - name: changedConditions
      expression: |-
        dyn(variables).newConditions == dyn(variables).oldConditions ? [] :
        dyn(variables).newConditions.map(c, c.type).filter(t,
          dyn(variables).newConditions.filter(c, c.type == t) != dyn(variables).oldConditions.filter(c, c.type == t)) +
        dyn(variables).oldConditions.map(c, c.type).filter(t, !dyn(variables).newConditions.exists(c, c.type == t))
    
    - name: oldFinalizers
      expression: oldObject.metadata.?finalizers.orValue([])
    - name: newFinalizers
      expression: object.metadata.?finalizers.orValue([])
    - name: changedFinalizers
      expression: |-
        dyn(variables).newFinalizers.filter(f, dyn(variables).newFinalizers.filter(g, g == f) != dyn(variables).oldFinalizers.filter(g, g == f)) +
        dyn(variables).oldFinalizers.filter(f, !(f in dyn(variables).newFinalizers))
    
    # Every other field, whatever its name, so those of later Kubernetes releases too.
    - name: changedFields
      expression: |-
        dyn(object.metadata).filter(f, !(f in ['labels', 'annotations', 'finalizers', 'managedFields']))
          .map(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f], 'metadata.' + f) +
        dyn(oldObject.metadata).filter(f, !(f in ['labels', 'annotations', 'finalizers', 'managedFields']))
          .map(f, !(f in dyn(object.metadata)), 'metadata.' + f) +
        dyn(object.spec).map(f, f != 'taints' && dyn(object.spec)[?f] != dyn(oldObject.spec)[?f], 'spec.' + f) +
        dyn(oldObject.spec).map(f, f != 'taints' && !(f in dyn(object.spec)), 'spec.' + f) +
        dyn(object.status).map(f, f != 'conditions' && dyn(object.status)[?f] != dyn(oldObject.status)[?f], 'status.' + f) +
        dyn(oldObject.status).map(f, f != 'conditions' && !(f in dyn(object.status)), 'status.' + f)
    
    # All of that in the words that profiles use.
    - name: changes
      expression: |-
        dyn(variables).changedLabels.map(k, 'label ' + k) +
        dyn(variables).changedAnnotations.map(k, 'annotation ' + k) +
        dyn(variables).addedTaints.map(k, 'add taint ' + k) +
        dyn(variables).removedTaints.map(k, 'remove taint ' + k) +
        dyn(variables).changedConditions.map(t, 'condition ' + t) +
        dyn(variables).changedFinalizers.map(f, 'finalizer ' + f) +
        dyn(variables).changedFields.map(f, 'field ' + f)
    
    # Who asks, and which of those changes its profile does not allow.
    - name: tokenNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: isDriver
      expression: request.userInfo.username in dyn(variables).driverAccounts
    - name: profile
      expression: dyn(variables).profiles[?request.userInfo.username].orValue(dyn(variables).unlistedProfile)
    - name: source
      expression: dyn(variables).sources[?request.userInfo.username].orValue('unlisted')
    - name: prefixes
      expression: dyn(variables).profile.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
    # The fields of the status that differ only by what the profile lets it leave out, as a client on older types does.
    - name: oldInfo
      expression: dyn(oldObject.status.nodeInfo)
    - name: newInfo
      expression: dyn(object.status.nodeInfo)
    - name: oldHandlers
      expression: dyn(oldObject.status).?runtimeHandlers.orValue([])
    - name: newHandlers
      expression: dyn(object.status).?runtimeHandlers.orValue([])
    - name: onlyDropped
      expression: |-
        dyn(oldObject.status).map(f, !(f in dyn(object.status)) && 'drop status.' + f in dyn(variables).profile, 'field status.' + f) +
        (dyn(variables).newInfo.all(f, dyn(variables).newInfo[?f] == dyn(variables).oldInfo[?f]) &&
          dyn(variables).oldInfo.all(f, f in dyn(variables).newInfo || 'drop status.nodeInfo.' + f in dyn(variables).profile)
          ? ['field status.nodeInfo'] : []) +
        ('drop status.runtimeHandlers.features.userNamespaces' in dyn(variables).profile &&
          dyn(variables).newHandlers.all(h, h.all(f, f in ['name', 'features']) && h.?features.orValue({}).all(f, f == 'recursiveReadOnlyMounts')) &&
          dyn(variables).newHandlers.map(h, [h.?name, h.?features.?recursiveReadOnlyMounts]) ==
          dyn(variables).oldHandlers.map(h, [h.?name, h.?features.?recursiveReadOnlyMounts])
          ? ['field status.runtimeHandlers'] : [])
    - name: notNamed
      expression: dyn(variables).changes.filter(c, !(c in dyn(variables).profile) && !(c.startsWith('field status.') && c in dyn(variables).onlyDropped))
    # No prefix reaches the conditions that Kubernetes itself acts on,
    - name: reservedConditions
      expression: "['Ready', 'MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable'].map(t, 'condition ' + t)"
    # nor does an agent's reach the driver's labels, or those that choose the Node's pool.
    - name: reservedLabels
      expression: |-
        dyn(variables).isDriver ? [] : dyn(variables).changedLabels.map(k,
          k in dyn(variables).poolKeys || k in dyn(variables).driverLabels.keys || dyn(variables).driverLabels.prefixes.exists(p, k.startsWith(p)),
          'label ' + k)
    # A prefix reaches a key in a reserved domain only if it spells out that domain, up to the slash.
    - name: refused
      expression: |-
        dyn(variables).notNamed.filter(c, c in dyn(variables).reservedConditions || c in dyn(variables).reservedLabels ||
          !dyn(variables).prefixes.exists(p, c.startsWith(p) &&
            (size(p) >= c.indexOf('/') || !c.matches('(?i)[ .](kubernetes|k8s|nodeward)[.]io/'))))
    
    # The driver's labels that it sets, and those of them that are new. Each fault fails one rule
    # only, since the API server's metric counts rules, and the alert subtracts the proofs from that.
    - name: setLabels
      expression: "dyn(variables).isDriver ? dyn(variables).changedLabels.filter(k, k in dyn(variables).newLabels && !('label ' + k in dyn(variables).refused)) : []"
    - name: addedLabels
      expression: dyn(variables).setLabels.filter(k, !(k in dyn(variables).oldLabels) && dyn(variables).newLabels[k] in dyn(variables).driverLabels.values)
    
    # What it does to managedFields.
    - name: changedAppliers
      expression: dyn(variables).newManagers.filter(n, n.operation == 'Apply' && !(n in dyn(variables).oldManagers))
    - name: forgedAppliers
      expression: |-
        dyn(variables).changedAppliers.filter(n, !dyn(variables).oldManagers.exists(o,
          o.operation == 'Apply' && o.?manager == n.?manager && o.?subresource == n.?subresource &&
          size('%s'.format([n])) <= size('%s'.format([o])) &&
          n.fieldsV1.all(a, a in o.fieldsV1 &&
            n.fieldsV1[a].all(b, b in o.fieldsV1[a] &&
              n.fieldsV1[a][b].all(c, c in o.fieldsV1[a][b])))))
    - name: oldUpdatersSize
      expression: size('%s'.format([dyn(variables).oldUpdaters]))
    - name: newUpdatersSize
      expression: size('%s'.format([dyn(variables).newManagers.filter(n, n.operation != 'Apply')]))
  
    # What a denial says of `refused`, in a form that `nodeward learn` reads. The API server drops a
    # message over 5 KiB, and may cut a warning, which the closing count gives away.
    - name: refusal
      expression: |-
        request.userInfo.username + ' may not change: ' +
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(i, i < size(dyn(variables).refused),
          dyn(variables).refused[i] + (dyn(variables).refused[i] in dyn(variables).reservedLabels ? ' (reserved)' : '')).join(', ') +
        (size(dyn(variables).refused) > 10 ? ', and ' + string(size(dyn(variables).refused) - 10) + ' more' : '') +
        ' (' + string(size(dyn(variables).refused)) + ' in all); unless a mutating webhook or policy did that, see ' + dyn(variables).source + ' in the values'
  
    # The restrictions on `addedLabels`: each from the Node's annotation, else its first pool, else the cluster.
    - name: poolLabels
      expression: "oldObject == null ? dyn(variables).newLabels : dyn(variables).oldLabels"
    - name: pool
      expression: |-
        dyn(variables).pools.filter(p, p.nodeSelector.all(k, dyn(variables).poolLabels[?k] == p.nodeSelector[?k]))[?0].restrictions.orValue({})
    # Commas and white space separate entries, with the no-break and zero-width spaces that pasting brings.
    - name: allowed
      expression: |-
        dyn(variables).oldAnnotations[?'nodeward.io/allowed-labels'].or(dyn(variables).pool.?allowedLabels).orValue(dyn(variables).restrictions.allowedLabels)
          .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 101)
    - name: quota
      expression: |-
        dyn(variables).oldAnnotations[?'nodeward.io/max-labels'].or(dyn(variables).pool.?maxLabels).orValue(dyn(variables).restrictions.maxLabels)
          .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 2)
    - name: allowedPrefixes
      expression: dyn(variables).allowed.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
    - name: notAllowed
      expression: dyn(variables).addedLabels.filter(k, !dyn(variables).allowedPrefixes.exists(p, k.startsWith(p)) && !(k in dyn(variables).allowed))
    - name: ownedLabels
      expression: |-
        dyn(variables).newLabels.filter(k, k in dyn(variables).driverLabels.keys || dyn(variables).driverLabels.prefixes.exists(p, k.startsWith(p) &&
          (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
  
  validations:
    # The API server reports the first rule that fails. It falls back on `message`
    # where a name would not fit into one line.
    
    # A new Node could carry anything, and a deleted one sheds its restrictions.
    - expression: request.operation == 'UPDATE' || request.?subResource.orValue('') != ''
      reason: Forbidden
      message: "nodeward/operation: this account may not create or delete Nodes"
      messageExpression: "'nodeward/operation: ' + request.userInfo.username + ' may not create or delete Nodes'"
    
    # Status can change metadata too, so the same rules judge it. Proxy leads to the kubelet.
    - expression: "request.?subResource.orValue('') in (dyn(variables).isDriver ? [''] : ['', 'status'])"
      reason: Forbidden
      message: "nodeward/subresource: this account may not use that subresource of a Node"
      messageExpression: "'nodeward/subresource: ' + request.userInfo.username + ' may not use nodes/' + request.?subResource.orValue('')"
    
    # Only a token that is bound to a pod says which node it lies on.
    - expression: size(dyn(variables).tokenNodes) == 1
      reason: Forbidden
      message: "nodeward/node-claim: the token names no node; use a projected token of a running pod"
      messageExpression: "'nodeward/node-claim: the token of ' + request.userInfo.username + ' names no node; use a projected token of a running pod'"
    
    # One compromised node must not reach the others. The Node's UID is not compared, which would
    # lock the sidecar out just when a Node that has registered anew needs its labels back.
    - expression: dyn(variables).tokenNodes == [request.name]
      reason: Forbidden
      message: "nodeward/own-node: the token may change only the Node that it is bound to"
      messageExpression: "'nodeward/own-node: the token of ' + request.userInfo.username + ' is bound to ' + dyn(variables).tokenNodes.join(', ') + ', and may change no other Node'"
    
    # Taints and cordons decide which pods come to a node, and which leave it.
    - expression: "!dyn(variables).refused.exists(c, c.matches('^(add taint|remove taint|field spec)'))"
      reason: Forbidden
      message: "nodeward/spec: this account may not make that change to a Node's spec"
      messageExpression: "'nodeward/spec: ' + dyn(variables).refusal"
    
    # Other agents test the list of taints as a whole, or remove from it by index.
    - expression: dyn(variables).newTaints.filter(t, t in dyn(variables).oldTaints) == dyn(variables).oldTaints.filter(t, t in dyn(variables).newTaints)
      reason: Forbidden
      message: "nodeward/spec: this account may not reorder spec.taints"
      messageExpression: "'nodeward/spec: ' + request.userInfo.username + ' may not reorder spec.taints'"
    
    # Controllers and peers take annotations as orders, and nodeward's restrictions are among them.
    - expression: "!dyn(variables).refused.exists(c, c.startsWith('annotation '))"
      reason: Forbidden
      message: "nodeward/annotations: this account may not change that annotation"
      messageExpression: "'nodeward/annotations: ' + dyn(variables).refusal"
    
    # A finalizer keeps a Node from going, and a dangling owner has it deleted.
    - expression: "!dyn(variables).refused.exists(c, c.matches('^(finalizer|field metadata)'))"
      reason: Forbidden
      message: "nodeward/metadata: this account may not make that change to a Node's metadata"
      messageExpression: "'nodeward/metadata: ' + dyn(variables).refusal"
    
    # Labels draw pods to a node, and their Secrets with them.
    - expression: "!dyn(variables).refused.exists(c, c.startsWith('label '))"
      reason: Forbidden
      message: "nodeward/label-key: this account may not change that label"
      messageExpression: "'nodeward/label-key: ' + dyn(variables).refusal"
    
    # Conditions, capacity and addresses steer the scheduler, and traffic to the kubelet.
    - expression: "!dyn(variables).refused.exists(c, c.matches('^(condition|field status)'))"
      reason: Forbidden
      message: "nodeward/status: this account may not make that change to a Node's status"
      messageExpression: "'nodeward/status: ' + dyn(variables).refusal"
    
    # The driver's labels are switches, and carry no data.
    - expression: dyn(variables).setLabels.all(k, dyn(variables).newLabels[k] in dyn(variables).driverLabels.values)
      reason: Forbidden
      message: "nodeward/label-value: the label's value is not an allowed one; see the chart's driver.labels.values"
      messageExpression: |-
        'nodeward/label-value: ' + request.userInfo.username + ' may not give label ' +
        dyn(variables).setLabels.filter(k, !(dyn(variables).newLabels[k] in dyn(variables).driverLabels.values))[0] +
        " that value; see the chart's driver.labels.values"
  
    # A list that cannot be read allows nothing. Restrictions bind additions only, so none blocks a removal.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 ||
        size(dyn(variables).allowed) <= 100 && dyn(variables).allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))
      reason: Forbidden
      message: "nodeward/allowed-labels-syntax: Node annotation nodeward.io/allowed-labels cannot be read; list at most 100 label keys, or prefixes that end in *"
    
    # Each label starts a privileged pod, so the administrator says which may start here.
    - expression: size(dyn(variables).notAllowed) == 0
      reason: Forbidden
      message: "nodeward/allowed-labels: nodeward.io/allowed-labels on this Node does not list the label; add it to that annotation or, if the Node has none, to the restrictions in the chart"
      messageExpression: "'nodeward/allowed-labels: nodeward.io/allowed-labels on this Node does not list ' + dyn(variables).notAllowed[0] + '; add it to that annotation or, if the Node has none, to the restrictions in the chart'"
    
    # A quota that cannot be read leaves no room.
    - expression: size(dyn(variables).addedLabels) == 0 || size(dyn(variables).quota) == 1 && dyn(variables).quota[0].matches('^[0-9]{1,6}$')
      reason: Forbidden
      message: "nodeward/max-labels-syntax: Node annotation nodeward.io/max-labels cannot be read; make it one number of up to six digits"
    
    # The administrator also says how many of those pods may start.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 || size(dyn(variables).notAllowed) > 0 ||
        size(dyn(variables).newLabels) <= int(dyn(variables).quota[0]) || size(dyn(variables).ownedLabels) <= int(dyn(variables).quota[0])
      reason: Forbidden
      message: "nodeward/max-labels: nodeward.io/max-labels on this Node leaves no room for the label; raise that annotation, or have idle labels removed by the cleanPolicy OnDemand in Fluid"
      messageExpression: "'nodeward/max-labels: nodeward.io/max-labels on this Node leaves no room for ' + dyn(variables).addedLabels[0] + '; raise that annotation, or have idle labels removed by the cleanPolicy OnDemand in Fluid'"
  
    # An applier removes what its entry holds and its manifest lacks, so a forged entry would borrow its rights.
    - expression: size(dyn(variables).forgedAppliers) == 0
      reason: Forbidden
      message: "nodeward/managed-fields: this account may not add to an Apply entry of managedFields; use a patch or an update, not server-side apply"
      messageExpression: "'nodeward/managed-fields: ' + request.userInfo.username + ' may not add to an Apply entry of managedFields; use a patch or an update, not server-side apply'"
    
    # Every watcher of Nodes receives the other entries, so they may grow only with the Node.
    - expression: |-
        dyn(variables).newUpdatersSize <= 65536 + 400 * (size(dyn(variables).newLabels) + size(dyn(variables).newAnnotations)) ||
        dyn(variables).newUpdatersSize <= dyn(variables).oldUpdatersSize
      reason: Forbidden
      message: "nodeward/managed-fields: this account may not make managedFields that large; leave it out of the request"
      messageExpression: "'nodeward/managed-fields: ' + request.userInfo.username + ' may not make managedFields that large; leave it out of the request'"
  
    # When a server-side applier drops its last label, and no other entry of managedFields lists a label, the API server
    # removes all the Node's labels. The same goes for annotations. So a request may not take away what prevents that for
    # an important key. On most Nodes, that is an updater that lists one of Kubernetes' own keys. On a Node that was created
    # by server-side apply, it is the applier that lists the key itself. A forged Apply entry is denied by an earlier rule.
    - expression: size(dyn(variables).forgedAppliers) > 0 || !dyn(variables).exposesAKey
      reason: Forbidden
      message: "nodeward/managed-fields: this account may not drop other managers' labels or annotations from managedFields; leave it out of the request"
      messageExpression: "'nodeward/managed-fields: ' + request.userInfo.username + ' may not drop the labels or annotations of other managers from managedFields; leave it out of the request'"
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
    app.kubernetes.io/version: v0.3.0
    nodeward.io/system: "true"
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
spec:
  policyName: "nodeward"
  validationActions: [Deny]
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    objectSelector: {}
---
# Source: nodeward/templates/kubelet-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "nodeward-kubelets"
  labels:
    app.kubernetes.io/component: policy
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.3.0
    nodeward.io/system: "true"
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
    # For `nodeward scan` and `nodeward check`.
    nodeward.io/checksum: "cae273170bce8d3d3af6438cf6abb56fc60687e7d550eb2ecb15c3c2825a53ad"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["v1"]
        operations: ["CREATE","UPDATE"]
        resources: ["nodes","nodes/status"]
        scope: "*"
  matchConditions:
    # A kubelet's usual write changes only the status, and is spared the rules.
    - name: kubelet
      expression: |-
        'system:nodes' in request.userInfo.?groups.orValue([]) && (
          oldObject == null ||
          ['labels', 'annotations', 'ownerReferences'].exists(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f]) ||
          dyn(object.metadata).?managedFields.orValue([]).map(m, [m.operation, m.?manager.orValue(dyn('')), m.?fieldsV1[?'f:metadata'].orValue(dyn({}))]) !=
          dyn(oldObject.metadata).?managedFields.orValue([]).map(m, [m.operation, m.?manager.orValue(dyn('')), m.?fieldsV1[?'f:metadata'].orValue(dyn({}))]))
  variables:
    # The chart's values.
    - name: confineKubelets
      expression: |-
        false
    - name: driverLabels
      expression: |-
        {
          "keys": [
            "fluid.io/efc-sessmgr"
          ],
          "prefixes": [
            "fluid.io/f-"
          ],
          "values": [
            "true"
          ]
        }
    - name: poolKeys
      expression: |-
        []
    - name: restrictions
      expression: |-
        {
          "allowedLabels": "*",
          "maxLabels": "1000"
        }
    - name: pools
      expression: |-
        []
  
    # The Node before and after. One that registers has no old object.
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: newLabels
      expression: object.metadata.?labels.orValue({})
    # Walking the labels is most of the policy's cost. So the smaller set is walked only if the count shows that it has keys of its own,
    # and the walk reads the Node itself, which is quicker than a variable.
    - name: moreLabels
      expression: "size(dyn(variables).newLabels) >= size(dyn(variables).oldLabels) ? dyn(variables).newLabels : dyn(variables).oldLabels"
    - name: fewerLabels
      expression: "size(dyn(variables).newLabels) >= size(dyn(variables).oldLabels) ? dyn(variables).oldLabels : dyn(variables).newLabels"
    - name: changedOfMore
      expression: |-
        dyn(variables).newLabels == dyn(variables).oldLabels ? [] :
        dyn(variables).moreLabels.filter(k, oldObject == null || object.metadata.?labels[?k] != oldObject.metadata.?labels[?k])
    - name: changedLabels
      expression: |-
        dyn(variables).changedOfMore + (
          size(dyn(variables).moreLabels) - size(dyn(variables).changedOfMore.filter(k, !(k in dyn(variables).fewerLabels))) == size(dyn(variables).fewerLabels) ? [] :
          dyn(variables).fewerLabels.filter(k, !(k in dyn(variables).moreLabels)))
    
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: newAnnotations
      expression: object.metadata.?annotations.orValue({})
    
    # Clients can write managedFields, and the server rewrites it on honest writes too.
    - name: oldManagers
      expression: "oldObject == null ? [] : dyn(oldObject.metadata).?managedFields.orValue([])"
    - name: newManagers
      expression: dyn(object.metadata).?managedFields.orValue([])
    # Past ten updaters the server merges the oldest into ancient-changes. Where another is as old as that, it may drop it instead.
    - name: oldUpdaters
      expression: dyn(variables).oldManagers.filter(m, m.operation != 'Apply')
    - name: lastingUpdaters
      expression: |-
        dyn(variables).oldUpdaters.filter(m, size(dyn(variables).oldUpdaters) < 10 || m.?manager.orValue('') != 'ancient-changes' ||
          m == dyn(variables).oldUpdaters[0] && m.?time != dyn(variables).oldUpdaters[9].?time)
    # The rest supports the rule in metadata-rules.yaml. An "anchor" is a key of Kubernetes' or nodeward's own that an
    # updater lists. These variables say, for labels and for annotations, whether the request leaves none.
    - name: hadAnchor
      expression: |-
        ['f:labels', 'f:annotations'].filter(f, dyn(variables).lastingUpdaters.exists(m, !(m in dyn(variables).newManagers) &&
          m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
    - name: changesAnApplier
      expression: dyn(variables).oldManagers.exists(m, m.operation == 'Apply' && !(m in dyn(variables).newManagers))
    - name: withoutAnchor
      expression: |-
        ['f:labels', 'f:annotations'].filter(f, (f in dyn(variables).hadAnchor || dyn(variables).changesAnApplier) &&
          !dyn(variables).newManagers.exists(m, m.operation == 'Update' &&
            m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
    - name: importantKeys
      expression: |-
        {
          'f:labels': dyn(dyn(variables).newLabels.filter(k,
            k in dyn(variables).poolKeys || k.contains('kubernetes.io/') || k.contains('nodeward.io/'))),
          'f:annotations': dyn(dyn(variables).newAnnotations.filter(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/')))
        }
    # True if an important key had an anchor or an applier, and now has neither.
    - name: exposesAKey
      expression: |-
        dyn(variables).withoutAnchor.exists(f, dyn(variables).importantKeys[f].exists(k,
          !dyn(variables).newManagers.exists(m, m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()) &&
          (f in dyn(variables).hadAnchor || !(k in dyn(variables).changedLabels) &&
            dyn(variables).oldManagers.exists(m, m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()))))
  
    - name: changedDriverLabels
      expression: |-
        dyn(variables).changedLabels.filter(k, k in dyn(variables).driverLabels.keys || dyn(variables).driverLabels.prefixes.exists(p, k.startsWith(p) &&
          (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
    - name: addedLabels
      expression: dyn(variables).changedDriverLabels.filter(k, !(k in dyn(variables).oldLabels))
    - name: restrictionKeys
      expression: "['nodeward.io/allowed-labels', 'nodeward.io/max-labels']"
    - name: changedRestrictions
      expression: dyn(variables).restrictionKeys.filter(k, dyn(variables).newAnnotations[?k] != dyn(variables).oldAnnotations[?k])
    - name: changedPoolLabels
      expression: "oldObject == null ? [] : dyn(variables).changedLabels.filter(k, k in dyn(variables).poolKeys)"
    # The appliers whose entry comes to list one of those annotations or labels.
    - name: heldPoolKeys
      expression: dyn(variables).poolKeys.filter(k, k in dyn(variables).oldLabels)
    - name: guarded
      expression: "{'f:annotations': dyn(dyn(variables).restrictionKeys), 'f:labels': dyn(dyn(variables).heldPoolKeys)}"
    - name: forgedAppliers
      expression: |-
        dyn(variables).newManagers.filter(n, n.operation == 'Apply' && dyn(variables).guarded.exists(f, dyn(variables).guarded[f].exists(k,
          n.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue() && !dyn(variables).oldManagers.exists(o,
            o.operation == 'Apply' && o.?manager == n.?manager && o.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()))))
  
    # The restrictions on `addedLabels`: each from the Node's annotation, else its first pool, else the cluster.
    - name: poolLabels
      expression: "oldObject == null ? dyn(variables).newLabels : dyn(variables).oldLabels"
    - name: pool
      expression: |-
        dyn(variables).pools.filter(p, p.nodeSelector.all(k, dyn(variables).poolLabels[?k] == p.nodeSelector[?k]))[?0].restrictions.orValue({})
    # Commas and white space separate entries, with the no-break and zero-width spaces that pasting brings.
    - name: allowed
      expression: |-
        dyn(variables).oldAnnotations[?'nodeward.io/allowed-labels'].or(dyn(variables).pool.?allowedLabels).orValue(dyn(variables).restrictions.allowedLabels)
          .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 101)
    - name: quota
      expression: |-
        dyn(variables).oldAnnotations[?'nodeward.io/max-labels'].or(dyn(variables).pool.?maxLabels).orValue(dyn(variables).restrictions.maxLabels)
          .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 2)
    - name: allowedPrefixes
      expression: dyn(variables).allowed.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
    - name: notAllowed
      expression: dyn(variables).addedLabels.filter(k, !dyn(variables).allowedPrefixes.exists(p, k.startsWith(p)) && !(k in dyn(variables).allowed))
    - name: ownedLabels
      expression: |-
        dyn(variables).newLabels.filter(k, k in dyn(variables).driverLabels.keys || dyn(variables).driverLabels.prefixes.exists(p, k.startsWith(p) &&
          (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
  
  validations:
    # Once the driver has stopped borrowing the kubelet's credential, that has no use for the driver's labels.
    - expression: "!dyn(variables).confineKubelets || size(dyn(variables).changedDriverLabels) == 0"
      reason: Forbidden
      message: "nodeward/kubelet-labels: a kubelet may not change the driver's labels"
      messageExpression: |-
        "nodeward/kubelet-labels: a kubelet may not change the driver's label " + dyn(variables).changedDriverLabels[0] +
        '; point the driver at nodeward, or unset restrictions.confineKubelets'
    
    # A kubelet may not lift its Node's restrictions.
    - expression: size(dyn(variables).changedRestrictions) == 0
      reason: Forbidden
      message: "nodeward/kubelet-annotations: a kubelet may not change nodeward's restrictions on its Node"
      messageExpression: "'nodeward/kubelet-annotations: a kubelet may not change annotation ' + dyn(variables).changedRestrictions[0]"
    
    # Whoever has taken a node could otherwise move it to a pool with weaker restrictions. This rule deliberately also
    # denies Talos, which sets machine.nodeLabels with the kubelet's credential after the Node has registered.
    - expression: size(dyn(variables).changedPoolLabels) == 0
      reason: Forbidden
      message: >-
        nodeward/kubelet-pool: a kubelet may not change a label that selects its Node's pool in nodeward's
        restrictions.pools. Set the label when the Node registers, or set it as a cluster administrator.
      messageExpression: |-
        'nodeward/kubelet-pool: a kubelet may not change the label ' + dyn(variables).changedPoolLabels[0] +
        ", because it selects the Node's pool in nodeward's restrictions.pools. Set the label when the Node registers," +
        " with the kubelet's --node-labels, or set it as a cluster administrator, with kubectl label node."
    
    # A dangling owner has the garbage collector delete the Node, which sheds its annotations.
    - expression: "object.metadata.?ownerReferences == (oldObject == null ? optional.none() : oldObject.metadata.?ownerReferences)"
      reason: Forbidden
      message: "nodeward/kubelet-owners: a kubelet may not change its Node's ownerReferences"
    
    # An applier removes what its entry holds and its manifest lacks.
    - expression: size(dyn(variables).forgedAppliers) == 0
      reason: Forbidden
      message: "nodeward/managed-fields: a kubelet may not add its Node's restrictions, or a label that chooses them, to an Apply entry of managedFields"
  
    # A list that cannot be read allows nothing. Restrictions bind additions only, so none blocks a removal.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 ||
        size(dyn(variables).allowed) <= 100 && dyn(variables).allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))
      reason: Forbidden
      message: "nodeward/allowed-labels-syntax: Node annotation nodeward.io/allowed-labels cannot be read; list at most 100 label keys, or prefixes that end in *"
    
    # Each label starts a privileged pod, so the administrator says which may start here.
    - expression: size(dyn(variables).notAllowed) == 0
      reason: Forbidden
      message: "nodeward/allowed-labels: nodeward.io/allowed-labels on this Node does not list the label; add it to that annotation or, if the Node has none, to the restrictions in the chart"
      messageExpression: "'nodeward/allowed-labels: nodeward.io/allowed-labels on this Node does not list ' + dyn(variables).notAllowed[0] + '; add it to that annotation or, if the Node has none, to the restrictions in the chart'"
    
    # A quota that cannot be read leaves no room.
    - expression: size(dyn(variables).addedLabels) == 0 || size(dyn(variables).quota) == 1 && dyn(variables).quota[0].matches('^[0-9]{1,6}$')
      reason: Forbidden
      message: "nodeward/max-labels-syntax: Node annotation nodeward.io/max-labels cannot be read; make it one number of up to six digits"
    
    # The administrator also says how many of those pods may start.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 || size(dyn(variables).notAllowed) > 0 ||
        size(dyn(variables).newLabels) <= int(dyn(variables).quota[0]) || size(dyn(variables).ownedLabels) <= int(dyn(variables).quota[0])
      reason: Forbidden
      message: "nodeward/max-labels: nodeward.io/max-labels on this Node leaves no room for the label; raise that annotation, or have idle labels removed by the cleanPolicy OnDemand in Fluid"
      messageExpression: "'nodeward/max-labels: nodeward.io/max-labels on this Node leaves no room for ' + dyn(variables).addedLabels[0] + '; raise that annotation, or have idle labels removed by the cleanPolicy OnDemand in Fluid'"
  
    # When a server-side applier drops its last label, and no other entry of managedFields lists a label, the API server
    # removes all the Node's labels. The same goes for annotations. So a request may not take away what prevents that for
    # an important key. On most Nodes, that is an updater that lists one of Kubernetes' own keys. On a Node that was created
    # by server-side apply, it is the applier that lists the key itself. A forged Apply entry is denied by an earlier rule.
    - expression: size(dyn(variables).forgedAppliers) > 0 || !dyn(variables).exposesAKey
      reason: Forbidden
      message: "nodeward/managed-fields: this account may not drop other managers' labels or annotations from managedFields; leave it out of the request"
      messageExpression: "'nodeward/managed-fields: ' + request.userInfo.username + ' may not drop the labels or annotations of other managers from managedFields; leave it out of the request'"
---
# Source: nodeward/templates/kubelet-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "nodeward-kubelets"
  labels:
    app.kubernetes.io/component: policy
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.3.0
    nodeward.io/system: "true"
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
spec:
  policyName: "nodeward-kubelets"
  validationActions: [Deny]
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    objectSelector: {}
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
    app.kubernetes.io/version: v0.3.0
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
    app.kubernetes.io/version: v0.3.0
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
    app.kubernetes.io/version: v0.3.0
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
    app.kubernetes.io/version: v0.3.0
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
    app.kubernetes.io/version: v0.3.0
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
    app.kubernetes.io/version: v0.3.0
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
    app.kubernetes.io/version: v0.3.0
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
        app.kubernetes.io/version: v0.3.0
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
          image: "localhost/nodeward:v0.3.0"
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
          image: "localhost/nodeward:v0.3.0"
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
