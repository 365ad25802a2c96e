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
    # `nodeward scan` and `nodeward check` read the nodeward.io annotations.
    nodeward.io/checksum: "d5aa54b2a13905f6318d8cafa52fe50b456d1227fcd634f13ffe0cf5552b74b8"
    nodeward.io/installation: "{\"accepted\":[],\"actions\":{\"system:serviceaccount:fluid-system:fluid-csi\":\"enforce\",\"system:serviceaccount:nodeward-system:nodeward\":\"enforce\"},\"auditOnly\":false,\"confineKubelets\":false,\"driverAccount\":{\"name\":\"fluid-csi\",\"namespace\":\"fluid-system\"},\"entries\":{},\"holdsKubelets\":true,\"mode\":\"daemonset\",\"namespace\":\"nodeward-system\",\"noDriver\":false,\"objects\":{\"audit\":{},\"enforce\":{}},\"releaseName\":\"nodeward\",\"settings\":{\"driver\":{\"labels\":{\"keys\":[\"fluid.io/efc-sessmgr\"],\"prefixes\":[\"fluid.io/f-\"],\"values\":[\"true\"]},\"name\":\"fuse.csi.fluid.io\",\"volumes\":{\"extraLabels\":[{\"attribute\":\"efc_sessmgr_workdir\",\"key\":\"fluid.io/efc-sessmgr\"}],\"keyAttribute\":\"mount_pod_node_selector_key\",\"keyPrefix\":\"fluid.io/f-\",\"nameAttributes\":[\"runtime_namespace\",\"runtime_name\"],\"pathAttribute\":\"fluid_path\",\"pvLabelPrefix\":\"fluid.io/s-\",\"typeAttribute\":\"mount_type\"}},\"mounts\":{\"repair\":true},\"policyName\":\"nodeward\",\"proof\":{\"interval\":\"10m\",\"strict\":false},\"restrictions\":{\"allowedLabels\":[\"*\"],\"maxLabels\":1000,\"pools\":[]},\"startupTaint\":{\"key\":\"\"}},\"stateDir\":\"/run/nodeward\",\"topChart\":true,\"unlisted\":{\"action\":\"\",\"except\":[]},\"valuesKey\":\"\"}"
    nodeward.io/values: "{\"accepted\":[],\"affinity\":{\"nodeAffinity\":{\"requiredDuringSchedulingIgnoredDuringExecution\":{\"nodeSelectorTerms\":[{\"matchExpressions\":[{\"key\":\"type\",\"operator\":\"NotIn\",\"values\":[\"virtual-kubelet\"]}]}]}}},\"agents\":{},\"auditOnly\":false,\"commonLabels\":{},\"driver\":{\"action\":\"enforce\",\"enabled\":true,\"labels\":{\"keys\":[\"fluid.io/efc-sessmgr\"],\"prefixes\":[\"fluid.io/f-\"],\"values\":[\"true\"]},\"name\":\"fuse.csi.fluid.io\",\"serviceAccount\":{\"name\":\"fluid-csi\",\"namespace\":\"fluid-system\"},\"transitionalGrant\":false,\"volumes\":{\"extraLabels\":[{\"attribute\":\"efc_sessmgr_workdir\",\"key\":\"fluid.io/efc-sessmgr\"}],\"keyAttribute\":\"mount_pod_node_selector_key\",\"keyPrefix\":\"fluid.io/f-\",\"nameAttributes\":[\"runtime_namespace\",\"runtime_name\"],\"pathAttribute\":\"fluid_path\",\"pvLabelPrefix\":\"fluid.io/s-\",\"typeAttribute\":\"mount_type\"}},\"enabled\":true,\"fullnameOverride\":\"\",\"image\":{\"digest\":\"\",\"pullPolicy\":\"IfNotPresent\",\"pullSecrets\":[],\"repository\":\"localhost/nodeward\",\"tag\":\"\"},\"kubeletDir\":\"/var/lib/kubelet\",\"logging\":{\"format\":\"text\",\"verbosity\":0},\"maxUnavailable\":\"10%\",\"mode\":\"daemonset\",\"monitoring\":{\"dashboard\":{\"enabled\":false,\"labels\":{}},\"podMonitor\":{\"enabled\":false,\"labels\":{}},\"rules\":{\"enabled\":false,\"labels\":{}}},\"mounts\":{\"enabled\":true,\"repair\":true},\"nodeSelector\":{\"kubernetes.io/os\":\"linux\"},\"podAnnotations\":{},\"ports\":{\"http\":9742,\"kubeconfig\":9741},\"priorityClass\":{\"name\":\"system-node-critical\",\"quota\":false},\"proof\":{\"interval\":\"10m\",\"strict\":false},\"rbac\":{\"nodeAccess\":true},\"resources\":{\"limits\":{\"memory\":\"128Mi\"},\"requests\":{\"cpu\":\"10m\",\"memory\":\"32Mi\"}},\"restrictions\":{\"allowedLabels\":[\"*\"],\"confineKubelets\":false,\"maxLabels\":1000,\"pools\":[]},\"scheduledScan\":{\"enabled\":false,\"nodeSelector\":{\"kubernetes.io/os\":\"linux\"},\"resources\":{\"limits\":{\"memory\":\"512Mi\"},\"requests\":{\"cpu\":\"50m\",\"memory\":\"64Mi\"}},\"schedule\":\"17 * * * *\",\"tolerations\":[]},\"seLinuxOptions\":{},\"startupTaint\":{\"key\":\"\"},\"stateDir\":\"/run/nodeward\",\"tolerations\":[{\"operator\":\"Exists\"}],\"unlisted\":{\"action\":\"\",\"except\":[]}}"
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
    # The policy applies only to the service accounts that the values list. A match condition cannot refer to a variable, so
    # the chart writes the usernames into the expression.
    - name: confined-account
      expression: |-
        request.userInfo.username in [
          "system:serviceaccount:fluid-system:fluid-csi",
          "system:serviceaccount:nodeward-system:nodeward"
        ]
  variables:
    # These first entries contain the chart's values.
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
  
    # These are the Node's labels before and after the request. When a Node registers, there is no old object.
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: newLabels
      expression: object.metadata.?labels.orValue({})
    # Iterating over the labels is most of the policy's cost. So the smaller set is iterated only if the counts show that it
    # has keys that the larger set lacks. `moreLabels` is the larger of the two sets, and `fewerLabels` is the smaller.
    - name: moreLabels
      expression: "size(dyn(variables).newLabels) >= size(dyn(variables).oldLabels) ? dyn(variables).newLabels : dyn(variables).oldLabels"
    - name: fewerLabels
      expression: "size(dyn(variables).newLabels) >= size(dyn(variables).oldLabels) ? dyn(variables).oldLabels : dyn(variables).newLabels"
    # These are the keys of the larger set that the request changes. The loop reads the Node directly, which is faster than
    # reading a variable.
    - name: changedOfMore
      expression: |-
        dyn(variables).newLabels == dyn(variables).oldLabels ? [] :
        dyn(variables).moreLabels.filter(k, oldObject == null || object.metadata.?labels[?k] != oldObject.metadata.?labels[?k])
    # This adds the keys that only the smaller set has. The subtraction counts the keys that both sets have. If that is the
    # size of the smaller set, there is nothing to add.
    - name: changedLabels
      expression: |-
        dyn(variables).changedOfMore + (
          size(dyn(variables).moreLabels) - size(dyn(variables).changedOfMore.filter(k, !(k in dyn(variables).fewerLabels))) ==
            size(dyn(variables).fewerLabels)
          ? []
          : dyn(variables).fewerLabels.filter(k, !(k in dyn(variables).moreLabels)))
    
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: newAnnotations
      expression: object.metadata.?annotations.orValue({})
    
    # A client can write managedFields, but the API server also rewrites it during ordinary requests. The rules must tell
    # the two apart. An "updater" is an entry with the operation Update, and an "applier" is one with Apply.
    - name: oldManagers
      expression: "oldObject == null ? [] : dyn(oldObject.metadata).?managedFields.orValue([])"
    - name: newManagers
      expression: dyn(object.metadata).?managedFields.orValue([])
    - name: oldUpdaters
      expression: dyn(variables).oldManagers.filter(m, m.operation != 'Apply')
    # These are the updaters that the API server is sure to keep. When there are more than ten, it merges the oldest into
    # the entry ancient-changes. If another entry is equally old, it may drop ancient-changes instead, and the client must
    # not be blamed for that.
    - name: lastingUpdaters
      expression: |-
        dyn(variables).oldUpdaters.filter(m,
          size(dyn(variables).oldUpdaters) < 10 ||
          m.?manager.orValue('') != 'ancient-changes' ||
          m == dyn(variables).oldUpdaters[0] && m.?time != dyn(variables).oldUpdaters[9].?time)
    
    # The rest supports the rule in metadata-rules.yaml, which explains the danger. An "anchor" is a key under kubernetes.io
    # or nodeward.io that an updater lists. While the labels have an anchor, no server-side apply can erase them all. The
    # same goes for the annotations. In managedFields, those two sections are called f:labels and f:annotations.
    #
    # This lists the sections that had an anchor in an entry that the request changes or removes.
    - name: hadAnchor
      expression: |-
        ['f:labels', 'f:annotations'].filter(f, dyn(variables).lastingUpdaters.exists(m,
          !(m in dyn(variables).newManagers) &&
          m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
    - name: changesAnApplier
      expression: dyn(variables).oldManagers.exists(m, m.operation == 'Apply' && !(m in dyn(variables).newManagers))
    # This lists the sections that the request may have weakened, and that have no anchor afterwards.
    - name: withoutAnchor
      expression: |-
        ['f:labels', 'f:annotations'].filter(f,
          (f in dyn(variables).hadAnchor || dyn(variables).changesAnApplier) &&
          !dyn(variables).newManagers.exists(m,
            m.operation == 'Update' &&
            m.?fieldsV1[?'f:metadata'][?f].orValue({})
              .exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
    # These are the keys that must not be erased, by section.
    - name: importantKeys
      expression: |-
        {
          'f:labels': dyn(dyn(variables).newLabels.filter(k,
            k in dyn(variables).poolKeys || k.contains('kubernetes.io/') || k.contains('nodeward.io/'))),
          'f:annotations': dyn(dyn(variables).newAnnotations.filter(k,
            k.contains('kubernetes.io/') || k.contains('nodeward.io/')))
        }
    # This is true if an anchor or an applier protected an important key before the request, and neither does afterwards.
    - name: exposesAKey
      expression: |-
        dyn(variables).withoutAnchor.exists(f, dyn(variables).importantKeys[f].exists(k,
          !dyn(variables).newManagers.exists(m,
            m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()) &&
          (
            f in dyn(variables).hadAnchor ||
            !(k in dyn(variables).changedLabels) && dyn(variables).oldManagers.exists(m,
              m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue())
          )))
  
    # This file works out what a request changes on a Node, and which of those changes the client may not make. It uses
    # the labels and annotations that the file before it in index.yaml finds, and these literals from the chart's values:
    #
    #   profiles         The changes that each listed service account may make, by username. They come from both its profile
    #                    and its `allow`, and look like "label example.com/*".
    #   unlistedProfile  The changes that a service account may make if the values do not list it.
    #   driverAccounts   The usernames of the CSI driver and of nodeward itself.
    #   driverLabels     The value driver.labels, with its prefixes, keys and values.
    #   poolKeys         The keys of the labels that restrictions.pools select on.
    #   restrictions     The cluster-wide limits on the driver's labels.
    #   pools            The limits for each pool.
    #   sources          The value that restricts each service account, by username, for messages.
    #   agents           Each agent's key, profile and `allow`, by username. Only the auditing policy has this.
    #
    # The macro list.map(x, condition, result) leaves out the items for which the condition is false.
    
    # These are the annotations that the request adds, changes or removes. The labels are in `changedLabels` already.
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
    
    # Conditions and finalizers may contain duplicates, so adding a second copy of an entry also counts as a change.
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
        dyn(variables).newFinalizers.filter(f,
          dyn(variables).newFinalizers.filter(g, g == f) != dyn(variables).oldFinalizers.filter(g, g == f)) +
        dyn(variables).oldFinalizers.filter(f, !(f in dyn(variables).newFinalizers))
    
    # All other fields are compared without being named, so that the fields of later Kubernetes releases are covered too.
    # For each of metadata, spec and status, the first term finds the fields that are new or changed, and the second term
    # finds those that are removed.
    - name: changedFields
      expression: |-
        dyn(object.metadata)
          .filter(f, !(f in ['labels', 'annotations', 'finalizers', 'managedFields']))
          .map(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f], 'metadata.' + f) +
        dyn(oldObject.metadata)
          .filter(f, !(f in ['labels', 'annotations', 'finalizers', 'managedFields']))
          .map(f, !(f in dyn(object.metadata)), 'metadata.' + f) +
        dyn(object.spec)
          .map(f, f != 'taints' && dyn(object.spec)[?f] != dyn(oldObject.spec)[?f], 'spec.' + f) +
        dyn(oldObject.spec)
          .map(f, f != 'taints' && !(f in dyn(object.spec)), 'spec.' + f) +
        dyn(object.status)
          .map(f, f != 'conditions' && dyn(object.status)[?f] != dyn(oldObject.status)[?f], 'status.' + f) +
        dyn(oldObject.status)
          .map(f, f != 'conditions' && !(f in dyn(object.status)), 'status.' + f)
    
    # This lists every change as a word and a key, such as "label example.com/a". ../allow.yaml defines the words, and says
    # how to add a kind of change.
    - name: changes
      expression: |-
        dyn(variables).changedLabels.map(k, 'label ' + k) +
        dyn(variables).changedAnnotations.map(k, 'annotation ' + k) +
        dyn(variables).addedTaints.map(k, 'add taint ' + k) +
        dyn(variables).removedTaints.map(k, 'remove taint ' + k) +
        dyn(variables).changedConditions.map(t, 'condition ' + t) +
        dyn(variables).changedFinalizers.map(f, 'finalizer ' + f) +
        dyn(variables).changedFields.map(f, 'field ' + f)
    
    # These identify the client. `tokenNodes` has one name if the token is bound to a pod on a node, and is empty otherwise.
    - name: tokenNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: isDriver
      expression: request.userInfo.username in dyn(variables).driverAccounts
    # This is everything that the client may change, whether its profile or its `allow` lists it.
    - name: profile
      expression: dyn(variables).profiles[?request.userInfo.username].orValue(dyn(variables).unlistedProfile)
    # `source` and `advice` go into the message of a denial.
    - name: source
      expression: dyn(variables).sources[?request.userInfo.username].orValue('unlisted')
    - name: advice
      expression: |-
        dyn(variables).isDriver ? 'A CSI driver may change only the labels that are listed there.' :
        dyn(variables).source == 'unlisted' ? 'If the change is expected, allow it in a new entry under agents.' :
        "If the change is expected, add it to the agent's allow list."
    # These are the entries that end in *, without the *.
    - name: prefixes
      expression: dyn(variables).profile.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
    
    # A client that was built with older Kubernetes types drops the status fields that it does not know when it updates a
    # Node. The agent's `dropFields` can allow that, for three kinds of field.
    - name: oldInfo
      expression: dyn(oldObject.status.nodeInfo)
    - name: newInfo
      expression: dyn(object.status.nodeInfo)
    - name: oldHandlers
      expression: dyn(oldObject.status).?runtimeHandlers.orValue([])
    - name: newHandlers
      expression: dyn(object.status).?runtimeHandlers.orValue([])
    # This lists the status fields whose only change is such a loss. Its three terms are for:
    #
    #   - a whole field of the status that is gone;
    #   - status.nodeInfo, if it has lost some fields and kept the values of the others;
    #   - status.runtimeHandlers, if each handler has kept its name and recursiveReadOnlyMounts, and has nothing else.
    - name: onlyDropped
      expression: |-
        dyn(oldObject.status).map(f,
          !(f in dyn(object.status)) && 'drop status.' + f in dyn(variables).profile,
          'field status.' + f) +
        (
          dyn(variables).newInfo.all(f, dyn(variables).newInfo[?f] == dyn(variables).oldInfo[?f]) &&
          dyn(variables).oldInfo.all(f, f in dyn(variables).newInfo || 'drop status.nodeInfo.' + f in dyn(variables).profile)
          ? ['field status.nodeInfo'] : []
        ) +
        (
          'drop status.runtimeHandlers.features.userNamespaces' in dyn(variables).profile &&
          dyn(variables).newHandlers.all(h,
            h.all(f, f in ['name', 'features']) &&
            h.?features.orValue({}).all(f, f == 'recursiveReadOnlyMounts')) &&
          dyn(variables).newHandlers.map(h, [h.?name, h.?features.?recursiveReadOnlyMounts]) ==
            dyn(variables).oldHandlers.map(h, [h.?name, h.?features.?recursiveReadOnlyMounts])
          ? ['field status.runtimeHandlers'] : []
        )
    
    # These are the changes that no exact entry allows. Only a prefix can still allow them.
    - name: notNamed
      expression: |-
        dyn(variables).changes.filter(c,
          !(c in dyn(variables).profile) &&
          !(c.startsWith('field status.') && c in dyn(variables).onlyDropped))
    # Kubernetes itself acts on these conditions, so a prefix never allows them. They must be listed by name.
    - name: reservedConditions
      expression: |-
        ['Ready', 'MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable'].map(t, 'condition ' + t)
    # nodeward acts on the driver's labels, and on the labels that select a Node's pool. So an agent's prefix never allows
    # those either.
    - name: reservedLabels
      expression: |-
        dyn(variables).isDriver ? [] : dyn(variables).changedLabels.map(k,
          k in dyn(variables).poolKeys ||
          k in dyn(variables).driverLabels.keys ||
          dyn(variables).driverLabels.prefixes.exists(p, k.startsWith(p)),
          'label ' + k)
    # These are the changes that the client may not make. A prefix allows a key in a reserved domain, such as kubernetes.io,
    # only if the prefix is long enough to contain the key's whole domain.
    #
    # The Go package internal/keymatch repeats this logic for `nodeward learn`. A property test keeps the two equal.
    - name: refused
      expression: |-
        dyn(variables).notNamed.filter(c,
          c in dyn(variables).reservedConditions ||
          c in dyn(variables).reservedLabels ||
          !dyn(variables).prefixes.exists(p,
            c.startsWith(p) &&
            (size(p) >= c.indexOf('/') || !c.matches('(?i)[ .](kubernetes|k8s|nodeward)[.]io/'))))
    # For each refused change, this has the name of the rule in account-rules.yaml that denies it. Each change gets exactly
    # one name, so that one mistake fails only one rule. The last of those rules denies a change that matches no pattern.
    - name: refusingRules
      expression: |-
        dyn(variables).refused.map(c,
          c.startsWith('label ') ? 'label-key' :
          c.startsWith('annotation ') ? 'annotations' :
          c.matches('^(add taint|remove taint|field spec)') ? 'spec' :
          c.matches('^(finalizer|field metadata)') ? 'metadata' :
          c.matches('^(condition|field status)') ? 'status' :
          'none')
    
    # These are the driver's labels that the request sets, and those among them that are new. They leave out a label that an
    # earlier rule denies, so that one mistake fails only one rule. The API server's metric counts failed rules, and the
    # alert NodewardWritesDenied subtracts one for each denied request of the policy self-test.
    - name: setLabels
      expression: |-
        dyn(variables).isDriver
          ? dyn(variables).changedLabels.filter(k, k in dyn(variables).newLabels && !('label ' + k in dyn(variables).refused))
          : []
    - name: addedLabels
      expression: |-
        dyn(variables).setLabels.filter(k,
          !(k in dyn(variables).oldLabels) && dyn(variables).newLabels[k] in dyn(variables).driverLabels.values)
    
    # These find what the request does to managedFields, for the rules in manager-rules.yaml. In the loops, n is an entry
    # after the request, and o is an entry before it.
    - name: changedAppliers
      expression: dyn(variables).newManagers.filter(n, n.operation == 'Apply' && !(n in dyn(variables).oldManagers))
    # The API server removes a field from an Apply entry when another client changes that field, so an entry may shrink. It
    # counts as forged if it is new, if it has grown, or if it lists a field that it did not list before. The loops over a,
    # b and c compare three levels of fields, which reaches as far as the key of a label.
    - name: forgedAppliers
      expression: |-
        dyn(variables).changedAppliers.filter(n, !dyn(variables).oldManagers.exists(o,
          o.operation == 'Apply' &&
          o.?manager == n.?manager &&
          o.?subresource == n.?subresource &&
          size('%s'.format([n])) <= size('%s'.format([o])) &&
          n.fieldsV1.all(a, a in o.fieldsV1 &&
            n.fieldsV1[a].all(b, b in o.fieldsV1[a] &&
              n.fieldsV1[a][b].all(c, c in o.fieldsV1[a][b])))))
    # These measure the entries with the operation Update, as the length of their text.
    - name: oldUpdatersSize
      expression: size('%s'.format([dyn(variables).oldUpdaters]))
    - name: newUpdatersSize
      expression: size('%s'.format([dyn(variables).newManagers.filter(n, n.operation != 'Apply')]))
  
    # The text of a denial that lists the changes in `refused`. `nodeward learn` parses it up to the words "Helm values", so
    # change it together with cmd/nodeward/internal/logs/message.go. `nodeward check` quotes it up to the semicolon.
    #
    # It lists at most ten changes, because the API server drops a message over 5 KiB. The API server may also truncate a
    # warning. The total at the end of the list lets `nodeward learn` tell whether it has seen every change.
    - name: refusal
      expression: |-
        request.userInfo.username + ' may not change: ' +
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(i, i < size(dyn(variables).refused),
          dyn(variables).refused[i] + (dyn(variables).refused[i] in dyn(variables).reservedLabels ? ' (reserved)' : '')).join(', ') +
        (size(dyn(variables).refused) > 10 ? ', and ' + string(size(dyn(variables).refused) - 10) + ' more' : '') +
        ' (' + string(size(dyn(variables).refused)) + ' in all); ' +
        'this service account is restricted by ' + dyn(variables).source + " in nodeward's Helm values. " +
        dyn(variables).advice + ' If the client did not send the change, look for a mutating webhook or policy.'
  
    # These find the limits for `addedLabels`. Each limit comes from the Node's annotation if it has one, or else from the
    # first pool that selects the Node, or else from the cluster-wide value.
    - name: poolLabels
      expression: "oldObject == null ? dyn(variables).newLabels : dyn(variables).oldLabels"
    # These are the limits of the first pool whose nodeSelector matches, or an empty map.
    - name: pool
      expression: |-
        dyn(variables).pools
          .filter(p, p.nodeSelector.all(k, dyn(variables).poolLabels[?k] == p.nodeSelector[?k]))
          [?0].restrictions.orValue({})
    
    # Commas and white space separate the entries. That includes no-break and zero-width spaces, which pasted text often
    # contains. Each search stops one entry after the most that is valid, so that the rules can tell if there are too many.
    - name: allowed
      expression: |-
        dyn(variables).oldAnnotations[?'nodeward.io/allowed-labels'].or(dyn(variables).pool.?allowedLabels)
          .orValue(dyn(variables).restrictions.allowedLabels)
          .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 101)
    # This is the limit on the number of labels, as a list that should have exactly one entry.
    - name: quota
      expression: |-
        dyn(variables).oldAnnotations[?'nodeward.io/max-labels'].or(dyn(variables).pool.?maxLabels)
          .orValue(dyn(variables).restrictions.maxLabels)
          .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 2)
    
    - name: allowedPrefixes
      expression: dyn(variables).allowed.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
    - name: notAllowed
      expression: |-
        dyn(variables).addedLabels.filter(k, !dyn(variables).allowedPrefixes.exists(p, k.startsWith(p)) && !(k in dyn(variables).allowed))
    # These are all the driver's labels that the Node has after the request.
    - name: ownedLabels
      expression: |-
        dyn(variables).newLabels.filter(k,
          k in dyn(variables).driverLabels.keys ||
          dyn(variables).driverLabels.prefixes.exists(p,
            k.startsWith(p) &&
            (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
  
  validations:
    # These rules restrict what a service account may do to Nodes. A denial reports the first rule that fails. The API
    # server falls back on `message` if the result of `messageExpression` has a newline or is over 5 KiB. Sidecars read the
    # prefix `nodeward/RULE: `, and `nodeward learn` reads the username, so never put a period right after the username.
    
    # A new Node could have any labels, and deleting a Node removes the annotations that restrict it. The next rule judges
    # the requests to subresources.
    - expression: request.operation == 'UPDATE' || request.?subResource.orValue('') != ''
      reason: Forbidden
      message: >-
        nodeward/operation: this service account may not create or delete Nodes. If it is a controller that must do so, list
        it under unlisted.except, and not under agents, in nodeward's Helm values.
      messageExpression: |-
        'nodeward/operation: ' + request.userInfo.username + ' may not create or delete Nodes. ' +
        (dyn(variables).isDriver ? 'A CSI driver needs only to label its own Node. Check whether its token was stolen.' :
          'If this is a controller that needs to, list it under unlisted.except, and not under agents, ' +
          "in nodeward's Helm values.")
    
    # A request to nodes/status can change metadata too, so the rules below also apply to it. nodes/proxy gives access to
    # the kubelet's API.
    - expression: "request.?subResource.orValue('') in (dyn(variables).isDriver ? [''] : ['', 'status'])"
      reason: Forbidden
      message: >-
        nodeward/subresource: this service account may not use this subresource of a Node. If it is a controller that needs
        to, list it under unlisted.except, and not under agents, in nodeward's Helm values.
      messageExpression: |-
        'nodeward/subresource: ' + request.userInfo.username +
        ' may not use nodes/' + request.?subResource.orValue('') + '. ' +
        (dyn(variables).isDriver ? 'A CSI driver needs only to label its own Node. Check whether its token was stolen.' :
          'If this is a controller that needs to, list it under unlisted.except, and not under agents, ' +
          "in nodeward's Helm values.")
    
    # Only a token that is bound to a pod says which node it was issued for.
    - expression: size(dyn(variables).tokenNodes) == 1
      reason: Forbidden
      message: >-
        nodeward/node-claim: the token of this service account does not say which node it belongs to. Use the projected
        service account token of a running pod, instead of a token from a Secret or from kubectl create token.
      messageExpression: |-
        'nodeward/node-claim: the token of ' + request.userInfo.username + ' does not say which node it belongs to. ' +
        'Use the projected service account token of a running pod, instead of a token from a Secret or from kubectl ' +
        'create token.'
    
    # A compromised node must not affect other nodes. The rule compares the Node's name and not its UID. A Node that
    # registers again gets a new UID, and that is exactly when the sidecar must put its labels back.
    - expression: dyn(variables).tokenNodes == [request.name]
      reason: Forbidden
      message: >-
        nodeward/own-node: this token may change only the Node that its pod runs on. If this is a controller that must
        change other Nodes, list it under unlisted.except, and not under agents, in nodeward's Helm values. Otherwise, check
        whether the token was stolen.
      messageExpression: |-
        'nodeward/own-node: the token of ' + request.userInfo.username + ' is bound to ' +
        (size(dyn(variables).tokenNodes) == 0 ? 'no node' : 'node ' + dyn(variables).tokenNodes.join(', ')) +
        ', so it may not change Node ' + request.name + '. ' +
        (dyn(variables).isDriver ? 'A CSI driver needs only to label its own Node. Check whether its token was stolen.' :
          'If this is a controller that needs to, list it under unlisted.except, and not under agents, ' +
          "in nodeward's Helm values. Otherwise, check whether the token was stolen.")
    
    # Taints and cordons decide which pods are scheduled on a node, and which are evicted from it.
    - expression: "!('spec' in dyn(variables).refusingRules)"
      reason: Forbidden
      message: >-
        nodeward/spec: this service account may not make this change to the Node's spec. If the change is expected, allow it
        in nodeward's Helm values.
      messageExpression: |-
        'nodeward/spec: ' + dyn(variables).refusal
    
    # Other agents compare the list of taints as a whole, or remove a taint by its index. `nodeward learn` looks for the
    # words "may not reorder spec.taints".
    - expression: |-
        dyn(variables).newTaints.filter(t, t in dyn(variables).oldTaints) == dyn(variables).oldTaints.filter(t, t in dyn(variables).newTaints)
      reason: Forbidden
      message: >-
        nodeward/spec: this service account may not reorder spec.taints, because other clients remove taints by their
        position. Change the client so that it keeps the existing taints in order.
      messageExpression: |-
        'nodeward/spec: ' + request.userInfo.username + ' may not reorder spec.taints, because other clients remove ' +
        'taints by their position. ' +
        'Change the client so that it keeps the existing taints in order.'
    
    # Controllers and agents on other nodes act on annotations. nodeward's own limits for a Node are annotations too.
    - expression: "!('annotations' in dyn(variables).refusingRules)"
      reason: Forbidden
      message: >-
        nodeward/annotations: this service account may not make this change to the Node's annotations. If the change is
        expected, allow it in nodeward's Helm values.
      messageExpression: |-
        'nodeward/annotations: ' + dyn(variables).refusal
    
    # A finalizer blocks the deletion of a Node. An owner that does not exist makes the garbage collector delete the Node.
    - expression: "!('metadata' in dyn(variables).refusingRules)"
      reason: Forbidden
      message: >-
        nodeward/metadata: this service account may not make this change to the Node's metadata. If the change is expected,
        allow it in nodeward's Helm values.
      messageExpression: |-
        'nodeward/metadata: ' + dyn(variables).refusal
    
    # Labels attract pods to a node, and the node can then read the Secrets of those pods.
    - expression: "!('label-key' in dyn(variables).refusingRules)"
      reason: Forbidden
      message: >-
        nodeward/label-key: this service account may not make this change to the Node's labels. If the change is expected,
        allow it in nodeward's Helm values.
      messageExpression: |-
        'nodeward/label-key: ' + dyn(variables).refusal
    
    # The scheduler acts on conditions and capacity, and the addresses decide where traffic for the kubelet goes.
    - expression: "!('status' in dyn(variables).refusingRules)"
      reason: Forbidden
      message: >-
        nodeward/status: this service account may not make this change to the Node's status. If the change is expected,
        allow it in nodeward's Helm values.
      messageExpression: |-
        'nodeward/status: ' + dyn(variables).refusal
    
    # This rule denies every refused change that the rules above do not, so a new kind of change is denied even if nobody
    # has given it a rule. It must not match the others too, because one mistake would then fail two rules. It shares the
    # name of the rule before it, because released sidecars know only the existing names and rely on their order.
    - expression: dyn(variables).refusingRules.all(r, r in ['spec', 'annotations', 'metadata', 'label-key', 'status'])
      reason: Forbidden
      message: >-
        nodeward/status: this service account may not make this change to the Node. If the change is expected, allow it in
        nodeward's Helm values.
      messageExpression: |-
        'nodeward/status: ' + dyn(variables).refusal
    
    # The CSI driver's labels only turn something on, so the driver has no need for arbitrary values.
    - expression: dyn(variables).setLabels.all(k, dyn(variables).newLabels[k] in dyn(variables).driverLabels.values)
      reason: Forbidden
      message: >-
        nodeward/label-value: this service account may not set the label to this value. Use a value that
        driver.labels.values lists in nodeward's Helm values, or add the value there.
      messageExpression: |-
        'nodeward/label-value: ' + request.userInfo.username + ' may not set the label ' +
        dyn(variables).setLabels.filter(k, !(dyn(variables).newLabels[k] in dyn(variables).driverLabels.values))[0] + ' to this value. ' +
        "Use a value that driver.labels.values lists in nodeward's Helm values, or add the value there."
  
    # A list that cannot be parsed allows nothing. The rules in this file apply only to added labels, so they never block a
    # removal.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 ||
        size(dyn(variables).allowed) <= 100 && dyn(variables).allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))
      reason: Forbidden
      message: >-
        nodeward/allowed-labels-syntax: the CSI driver's labels cannot be added to this Node, because its annotation
        nodeward.io/allowed-labels is malformed. Set the annotation to at most 100 label keys or prefixes that end in *,
        separated by commas.
    
    # Each label starts a privileged pod, so the administrator decides which labels a Node may get.
    - expression: size(dyn(variables).notAllowed) == 0
      reason: Forbidden
      message: >-
        nodeward/allowed-labels: the label is not allowed on this Node. To allow it, add it to the Node's annotation
        nodeward.io/allowed-labels. If the Node has no such annotation, add it to allowedLabels under restrictions in
        nodeward's Helm values.
      messageExpression: |-
        'nodeward/allowed-labels: the label ' + dyn(variables).notAllowed[0] + ' is not allowed on this Node. ' +
        "To allow it, add it to the Node's annotation nodeward.io/allowed-labels. " +
        "If the Node has no such annotation, add it to allowedLabels under restrictions in nodeward's Helm values."
    
    # A limit that cannot be parsed allows no new label.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 || size(dyn(variables).quota) == 1 && dyn(variables).quota[0].matches('^[0-9]{1,6}$')
      reason: Forbidden
      message: >-
        nodeward/max-labels-syntax: the CSI driver's labels cannot be added to this Node, because its annotation
        nodeward.io/max-labels is malformed. Set the annotation to one number of up to six digits.
    
    # The administrator also decides how many of those privileged pods may run on a Node. A label that is not allowed has
    # failed an earlier rule, and must not fail this one too. Comparing the number of all labels first is only a shortcut.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 || size(dyn(variables).notAllowed) > 0 ||
        size(dyn(variables).newLabels) <= int(dyn(variables).quota[0]) || size(dyn(variables).ownedLabels) <= int(dyn(variables).quota[0])
      reason: Forbidden
      message: >-
        nodeward/max-labels: adding the label would put this Node over its limit for the CSI driver's labels. Raise the
        Node's annotation nodeward.io/max-labels or, if it has none, maxLabels under restrictions in nodeward's Helm values.
        With Fluid, cleanPolicy OnDemand removes the labels that are not in use.
      messageExpression: |-
        'nodeward/max-labels: adding ' + dyn(variables).addedLabels[0] + ' would put this Node over its limit for the CSI ' +
        "driver's labels. " +
        "Raise the Node's annotation nodeward.io/max-labels or, if it has none, maxLabels under restrictions in " +
        "nodeward's Helm values. " +
        'With Fluid, cleanPolicy OnDemand removes the labels that are not in use.'
  
    # Server-side apply removes the fields that a manager's entry lists and its manifest lacks. With a forged entry, a
    # client could make a more privileged manager remove fields on its behalf.
    - expression: size(dyn(variables).forgedAppliers) == 0
      reason: Forbidden
      message: >-
        nodeward/managed-fields: this service account may not add fields to an Apply entry in the Node's managedFields. Use
        a patch or an update instead of server-side apply.
      messageExpression: |-
        'nodeward/managed-fields: ' + request.userInfo.username + " may not add fields to an Apply entry in the Node's " +
        'managedFields. ' +
        'Use a patch or an update instead of server-side apply.'
    
    # Every client that watches Nodes receives managedFields. So the entries for updates may grow only in proportion to the
    # Node's labels and annotations.
    - expression: |-
        dyn(variables).newUpdatersSize <= 65536 + 400 * (size(dyn(variables).newLabels) + size(dyn(variables).newAnnotations)) ||
        dyn(variables).newUpdatersSize <= dyn(variables).oldUpdatersSize
      reason: Forbidden
      message: >-
        nodeward/managed-fields: this service account may not make the Node's managedFields this large. Leave
        metadata.managedFields out of the request.
      messageExpression: |-
        'nodeward/managed-fields: ' + request.userInfo.username + " may not make the Node's managedFields this large. " +
        'Leave metadata.managedFields out of the request.'
  
    # When a server-side applier drops its last label, and no other entry of managedFields lists a label, the API server
    # removes all the Node's labels. The same goes for annotations. So a request may not take away what prevents that for an
    # important key. On most Nodes, that is an updater that lists one of Kubernetes' own keys. On a Node that was created by
    # server-side apply, it is the applier that lists the key itself. A forged Apply entry is denied by an earlier rule.
    - expression: size(dyn(variables).forgedAppliers) > 0 || !dyn(variables).exposesAKey
      reason: Forbidden
      message: >-
        nodeward/managed-fields: this client may not remove other managers' labels or annotations from the Node's
        managedFields, because a later server-side apply could then erase them. Leave metadata.managedFields out of the
        request.
      messageExpression: |-
        'nodeward/managed-fields: ' + request.userInfo.username + " may not remove other managers' labels or annotations " +
        "from the Node's managedFields, because a later server-side apply could then erase them. " +
        'Leave metadata.managedFields out of the request.'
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
    # `nodeward scan` and `nodeward check` read the nodeward.io annotations.
    nodeward.io/checksum: "955b68f5937302f853a87e7a2fe7e5fa5daab32a65093975518d974fab016fd3"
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
    # Most requests of a kubelet change only its Node's status. They are frequent, so the policy skips them. It matches a
    # request only if that registers a Node, changes its labels, annotations or owners, or changes which metadata the
    # entries of managedFields list.
    #
    # Do not reformat the expression. The commands compare its exact text with the policies of earlier releases.
    - name: kubelet
      expression: |-
        'system:nodes' in request.userInfo.?groups.orValue([]) && (
          oldObject == null ||
          ['labels', 'annotations', 'ownerReferences'].exists(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f]) ||
          dyn(object.metadata).?managedFields.orValue([]).map(m, [m.operation, m.?manager.orValue(dyn('')), m.?fieldsV1[?'f:metadata'].orValue(dyn({}))]) !=
          dyn(oldObject.metadata).?managedFields.orValue([]).map(m, [m.operation, m.?manager.orValue(dyn('')), m.?fieldsV1[?'f:metadata'].orValue(dyn({}))]))
  variables:
    # These first entries contain the chart's values.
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
  
    # These are the Node's labels before and after the request. When a Node registers, there is no old object.
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: newLabels
      expression: object.metadata.?labels.orValue({})
    # Iterating over the labels is most of the policy's cost. So the smaller set is iterated only if the counts show that it
    # has keys that the larger set lacks. `moreLabels` is the larger of the two sets, and `fewerLabels` is the smaller.
    - name: moreLabels
      expression: "size(dyn(variables).newLabels) >= size(dyn(variables).oldLabels) ? dyn(variables).newLabels : dyn(variables).oldLabels"
    - name: fewerLabels
      expression: "size(dyn(variables).newLabels) >= size(dyn(variables).oldLabels) ? dyn(variables).oldLabels : dyn(variables).newLabels"
    # These are the keys of the larger set that the request changes. The loop reads the Node directly, which is faster than
    # reading a variable.
    - name: changedOfMore
      expression: |-
        dyn(variables).newLabels == dyn(variables).oldLabels ? [] :
        dyn(variables).moreLabels.filter(k, oldObject == null || object.metadata.?labels[?k] != oldObject.metadata.?labels[?k])
    # This adds the keys that only the smaller set has. The subtraction counts the keys that both sets have. If that is the
    # size of the smaller set, there is nothing to add.
    - name: changedLabels
      expression: |-
        dyn(variables).changedOfMore + (
          size(dyn(variables).moreLabels) - size(dyn(variables).changedOfMore.filter(k, !(k in dyn(variables).fewerLabels))) ==
            size(dyn(variables).fewerLabels)
          ? []
          : dyn(variables).fewerLabels.filter(k, !(k in dyn(variables).moreLabels)))
    
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: newAnnotations
      expression: object.metadata.?annotations.orValue({})
    
    # A client can write managedFields, but the API server also rewrites it during ordinary requests. The rules must tell
    # the two apart. An "updater" is an entry with the operation Update, and an "applier" is one with Apply.
    - name: oldManagers
      expression: "oldObject == null ? [] : dyn(oldObject.metadata).?managedFields.orValue([])"
    - name: newManagers
      expression: dyn(object.metadata).?managedFields.orValue([])
    - name: oldUpdaters
      expression: dyn(variables).oldManagers.filter(m, m.operation != 'Apply')
    # These are the updaters that the API server is sure to keep. When there are more than ten, it merges the oldest into
    # the entry ancient-changes. If another entry is equally old, it may drop ancient-changes instead, and the client must
    # not be blamed for that.
    - name: lastingUpdaters
      expression: |-
        dyn(variables).oldUpdaters.filter(m,
          size(dyn(variables).oldUpdaters) < 10 ||
          m.?manager.orValue('') != 'ancient-changes' ||
          m == dyn(variables).oldUpdaters[0] && m.?time != dyn(variables).oldUpdaters[9].?time)
    
    # The rest supports the rule in metadata-rules.yaml, which explains the danger. An "anchor" is a key under kubernetes.io
    # or nodeward.io that an updater lists. While the labels have an anchor, no server-side apply can erase them all. The
    # same goes for the annotations. In managedFields, those two sections are called f:labels and f:annotations.
    #
    # This lists the sections that had an anchor in an entry that the request changes or removes.
    - name: hadAnchor
      expression: |-
        ['f:labels', 'f:annotations'].filter(f, dyn(variables).lastingUpdaters.exists(m,
          !(m in dyn(variables).newManagers) &&
          m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
    - name: changesAnApplier
      expression: dyn(variables).oldManagers.exists(m, m.operation == 'Apply' && !(m in dyn(variables).newManagers))
    # This lists the sections that the request may have weakened, and that have no anchor afterwards.
    - name: withoutAnchor
      expression: |-
        ['f:labels', 'f:annotations'].filter(f,
          (f in dyn(variables).hadAnchor || dyn(variables).changesAnApplier) &&
          !dyn(variables).newManagers.exists(m,
            m.operation == 'Update' &&
            m.?fieldsV1[?'f:metadata'][?f].orValue({})
              .exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
    # These are the keys that must not be erased, by section.
    - name: importantKeys
      expression: |-
        {
          'f:labels': dyn(dyn(variables).newLabels.filter(k,
            k in dyn(variables).poolKeys || k.contains('kubernetes.io/') || k.contains('nodeward.io/'))),
          'f:annotations': dyn(dyn(variables).newAnnotations.filter(k,
            k.contains('kubernetes.io/') || k.contains('nodeward.io/')))
        }
    # This is true if an anchor or an applier protected an important key before the request, and neither does afterwards.
    - name: exposesAKey
      expression: |-
        dyn(variables).withoutAnchor.exists(f, dyn(variables).importantKeys[f].exists(k,
          !dyn(variables).newManagers.exists(m,
            m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()) &&
          (
            f in dyn(variables).hadAnchor ||
            !(k in dyn(variables).changedLabels) && dyn(variables).oldManagers.exists(m,
              m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue())
          )))
  
    # These are the CSI driver's labels that the kubelet changes. A prefix matches a key in a reserved domain, such as
    # kubernetes.io, only if the prefix is long enough to contain the key's whole domain.
    - name: changedDriverLabels
      expression: |-
        dyn(variables).changedLabels.filter(k,
          k in dyn(variables).driverLabels.keys ||
          dyn(variables).driverLabels.prefixes.exists(p,
            k.startsWith(p) &&
            (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
    # The rules in restriction-rules.yaml check these labels against the Node's limits.
    - name: addedLabels
      expression: dyn(variables).changedDriverLabels.filter(k, !(k in dyn(variables).oldLabels))
    
    # These annotations set the limits on the driver's labels for one Node.
    - name: restrictionKeys
      expression: "['nodeward.io/allowed-labels', 'nodeward.io/max-labels']"
    - name: changedRestrictions
      expression: dyn(variables).restrictionKeys.filter(k, dyn(variables).newAnnotations[?k] != dyn(variables).oldAnnotations[?k])
    # A kubelet may choose its pool when it registers its Node, but not later.
    - name: changedPoolLabels
      expression: "oldObject == null ? [] : dyn(variables).changedLabels.filter(k, k in dyn(variables).poolKeys)"
    
    # These are the labels that pools select on, and that the Node has now.
    - name: heldPoolKeys
      expression: dyn(variables).poolKeys.filter(k, k in dyn(variables).oldLabels)
    # These are the keys that a kubelet must not get removed, by their section of managedFields.
    - name: guarded
      expression: "{'f:annotations': dyn(dyn(variables).restrictionKeys), 'f:labels': dyn(dyn(variables).heldPoolKeys)}"
    # These are the Apply entries of managedFields to which the request adds one of those keys. In the loops, n is an entry
    # after the request, and o is an entry before it.
    - name: forgedAppliers
      expression: |-
        dyn(variables).newManagers.filter(n,
          n.operation == 'Apply' &&
          dyn(variables).guarded.exists(f, dyn(variables).guarded[f].exists(k,
            n.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue() &&
            !dyn(variables).oldManagers.exists(o,
              o.operation == 'Apply' &&
              o.?manager == n.?manager &&
              o.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()))))
  
    # These find the limits for `addedLabels`. Each limit comes from the Node's annotation if it has one, or else from the
    # first pool that selects the Node, or else from the cluster-wide value.
    - name: poolLabels
      expression: "oldObject == null ? dyn(variables).newLabels : dyn(variables).oldLabels"
    # These are the limits of the first pool whose nodeSelector matches, or an empty map.
    - name: pool
      expression: |-
        dyn(variables).pools
          .filter(p, p.nodeSelector.all(k, dyn(variables).poolLabels[?k] == p.nodeSelector[?k]))
          [?0].restrictions.orValue({})
    
    # Commas and white space separate the entries. That includes no-break and zero-width spaces, which pasted text often
    # contains. Each search stops one entry after the most that is valid, so that the rules can tell if there are too many.
    - name: allowed
      expression: |-
        dyn(variables).oldAnnotations[?'nodeward.io/allowed-labels'].or(dyn(variables).pool.?allowedLabels)
          .orValue(dyn(variables).restrictions.allowedLabels)
          .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 101)
    # This is the limit on the number of labels, as a list that should have exactly one entry.
    - name: quota
      expression: |-
        dyn(variables).oldAnnotations[?'nodeward.io/max-labels'].or(dyn(variables).pool.?maxLabels)
          .orValue(dyn(variables).restrictions.maxLabels)
          .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 2)
    
    - name: allowedPrefixes
      expression: dyn(variables).allowed.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
    - name: notAllowed
      expression: |-
        dyn(variables).addedLabels.filter(k, !dyn(variables).allowedPrefixes.exists(p, k.startsWith(p)) && !(k in dyn(variables).allowed))
    # These are all the driver's labels that the Node has after the request.
    - name: ownedLabels
      expression: |-
        dyn(variables).newLabels.filter(k,
          k in dyn(variables).driverLabels.keys ||
          dyn(variables).driverLabels.prefixes.exists(p,
            k.startsWith(p) &&
            (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
  
  validations:
    # After the CSI plugin has stopped using the kubelet's kubeconfig, the kubelet has no reason to change the driver's
    # labels.
    - expression: "!dyn(variables).confineKubelets || size(dyn(variables).changedDriverLabels) == 0"
      reason: Forbidden
      message: >-
        nodeward/kubelet-labels: a kubelet may not change the CSI driver's labels. If the CSI plugin still uses the
        kubelet's kubeconfig, give it nodeward's kubeconfig, or set restrictions.confineKubelets to false in nodeward's Helm
        values.
      messageExpression: |-
        'nodeward/kubelet-labels: a kubelet may not change the label ' + dyn(variables).changedDriverLabels[0] + ', which ' +
        'belongs to the CSI driver. ' +
        "If the CSI plugin still uses the kubelet's kubeconfig, give it nodeward's kubeconfig, or set " +
        "restrictions.confineKubelets to false in nodeward's Helm values."
    
    # An attacker who has the kubelet's credentials must not be able to raise the limits of its Node.
    - expression: size(dyn(variables).changedRestrictions) == 0
      reason: Forbidden
      message: >-
        nodeward/kubelet-annotations: a kubelet may not change an annotation that limits the CSI driver's labels on its
        Node. Ask a cluster administrator to change it with kubectl annotate node.
      messageExpression: |-
        'nodeward/kubelet-annotations: a kubelet may not change the annotation ' + dyn(variables).changedRestrictions[0] + ', ' +
        "which limits the CSI driver's labels on its Node. " +
        'Ask a cluster administrator to change it with kubectl annotate node.'
    
    # An attacker on a node could otherwise move it to a pool with weaker restrictions. This rule deliberately also denies
    # Talos, which sets machine.nodeLabels with the kubelet's credentials after the Node has registered.
    - expression: size(dyn(variables).changedPoolLabels) == 0
      reason: Forbidden
      message: >-
        nodeward/kubelet-pool: a kubelet may not change a label that selects its Node's pool in nodeward's
        restrictions.pools. Set the label when the Node registers, or set it as a cluster administrator.
      messageExpression: |-
        'nodeward/kubelet-pool: a kubelet may not change the label ' + dyn(variables).changedPoolLabels[0] + ', because it ' +
        "selects the Node's pool in nodeward's restrictions.pools. " +
        "Set the label when the Node registers, with the kubelet's --node-labels, or set it as a cluster administrator, " +
        'with kubectl label node.'
    
    # An owner that does not exist makes the garbage collector delete the Node. The Node would then register again without
    # the annotations that restrict it.
    - expression: |-
        object.metadata.?ownerReferences == (oldObject == null ? optional.none() : oldObject.metadata.?ownerReferences)
      reason: Forbidden
      message: >-
        nodeward/kubelet-owners: a kubelet may not change its Node's ownerReferences, because that could get the Node
        deleted. If the change is needed, make it as a cluster administrator.
    
    # Server-side apply removes the fields that a manager's entry lists and its manifest lacks. With a forged entry, a
    # client could make a more privileged manager remove fields on its behalf.
    - expression: size(dyn(variables).forgedAppliers) == 0
      reason: Forbidden
      message: >-
        nodeward/managed-fields: a kubelet may not add nodeward's annotations, or a label that selects its Node's pool, to
        an Apply entry in managedFields. Leave those keys out of the request, or use a patch instead of server-side apply.
  
    # A list that cannot be parsed allows nothing. The rules in this file apply only to added labels, so they never block a
    # removal.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 ||
        size(dyn(variables).allowed) <= 100 && dyn(variables).allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))
      reason: Forbidden
      message: >-
        nodeward/allowed-labels-syntax: the CSI driver's labels cannot be added to this Node, because its annotation
        nodeward.io/allowed-labels is malformed. Set the annotation to at most 100 label keys or prefixes that end in *,
        separated by commas.
    
    # Each label starts a privileged pod, so the administrator decides which labels a Node may get.
    - expression: size(dyn(variables).notAllowed) == 0
      reason: Forbidden
      message: >-
        nodeward/allowed-labels: the label is not allowed on this Node. To allow it, add it to the Node's annotation
        nodeward.io/allowed-labels. If the Node has no such annotation, add it to allowedLabels under restrictions in
        nodeward's Helm values.
      messageExpression: |-
        'nodeward/allowed-labels: the label ' + dyn(variables).notAllowed[0] + ' is not allowed on this Node. ' +
        "To allow it, add it to the Node's annotation nodeward.io/allowed-labels. " +
        "If the Node has no such annotation, add it to allowedLabels under restrictions in nodeward's Helm values."
    
    # A limit that cannot be parsed allows no new label.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 || size(dyn(variables).quota) == 1 && dyn(variables).quota[0].matches('^[0-9]{1,6}$')
      reason: Forbidden
      message: >-
        nodeward/max-labels-syntax: the CSI driver's labels cannot be added to this Node, because its annotation
        nodeward.io/max-labels is malformed. Set the annotation to one number of up to six digits.
    
    # The administrator also decides how many of those privileged pods may run on a Node. A label that is not allowed has
    # failed an earlier rule, and must not fail this one too. Comparing the number of all labels first is only a shortcut.
    - expression: |-
        size(dyn(variables).addedLabels) == 0 || size(dyn(variables).notAllowed) > 0 ||
        size(dyn(variables).newLabels) <= int(dyn(variables).quota[0]) || size(dyn(variables).ownedLabels) <= int(dyn(variables).quota[0])
      reason: Forbidden
      message: >-
        nodeward/max-labels: adding the label would put this Node over its limit for the CSI driver's labels. Raise the
        Node's annotation nodeward.io/max-labels or, if it has none, maxLabels under restrictions in nodeward's Helm values.
        With Fluid, cleanPolicy OnDemand removes the labels that are not in use.
      messageExpression: |-
        'nodeward/max-labels: adding ' + dyn(variables).addedLabels[0] + ' would put this Node over its limit for the CSI ' +
        "driver's labels. " +
        "Raise the Node's annotation nodeward.io/max-labels or, if it has none, maxLabels under restrictions in " +
        "nodeward's Helm values. " +
        'With Fluid, cleanPolicy OnDemand removes the labels that are not in use.'
  
    # When a server-side applier drops its last label, and no other entry of managedFields lists a label, the API server
    # removes all the Node's labels. The same goes for annotations. So a request may not take away what prevents that for an
    # important key. On most Nodes, that is an updater that lists one of Kubernetes' own keys. On a Node that was created by
    # server-side apply, it is the applier that lists the key itself. A forged Apply entry is denied by an earlier rule.
    - expression: size(dyn(variables).forgedAppliers) > 0 || !dyn(variables).exposesAKey
      reason: Forbidden
      message: >-
        nodeward/managed-fields: this client may not remove other managers' labels or annotations from the Node's
        managedFields, because a later server-side apply could then erase them. Leave metadata.managedFields out of the
        request.
      messageExpression: |-
        'nodeward/managed-fields: ' + request.userInfo.username + " may not remove other managers' labels or annotations " +
        "from the Node's managedFields, because a later server-side apply could then erase them. " +
        'Leave metadata.managedFields out of the request.'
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
    # There is no maxSurge, because two pods on a node cannot listen on the same port.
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
      # The CSI plugin reads the sidecar's address only once. The node's address stays the same when this pod is
      # replaced.
      hostNetwork: true
      priorityClassName: "system-node-critical"
      initContainers:
        # The kubelet creates the state directory with root as its owner. This container gives it to nodeward's user.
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
            # The brackets are needed for an IPv6 address, and also work with an IPv4 address.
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
            # In the image, only root may enter /sealed. The sidecar can thus see the pods' mounts in its mount table,
            # but cannot read their files.
            - name: pods
              mountPath: /sealed/kubelet/pods
              mountPropagation: HostToContainer
              readOnly: true
      volumes:
        - name: token
          projected:
            sources:
              # Do not use 3607 seconds, as the automounted token does. The API server extends such a token to a year.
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
        # With DirectoryOrCreate, the pod still starts if kubeletDir is wrong. It then only fails to see the mounts.
        - name: pods
          hostPath:
            path: "/var/lib/kubelet/pods"
            type: DirectoryOrCreate
