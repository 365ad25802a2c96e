{{- if and .Values.enabled .Values.restrictions.confineKubelets }}
{{- $name := printf "%s-kubelets" (include "nodeward.fullname" .) }}
{{- $poolKeys := list }}
{{- range .Values.restrictions.pools }}
{{- range $key, $_ := .nodeSelector }}
{{- /* A kubelet brings these up to date when it, or a CSI driver, registers, and must be let. */}}
{{- if regexMatch "^(topology[.].*|(.*[.])?beta[.]kubernetes[.]io/.*|kubernetes[.]io/(hostname|os|arch)|node[.]kubernetes[.]io/(instance-type|windows-build))$" $key }}
{{- fail (printf "restrictions.confineKubelets cannot hold a pool that selects on %s, which a kubelet must be free to change: select on another label" $key) }}
{{- end }}
{{- $poolKeys = append $poolKeys $key }}
{{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: kubelet
      expression: "'system:nodes' in request.userInfo.?groups.orValue([])"
  variables:
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: newLabels
      expression: object.metadata.?labels.orValue({})
    - name: changedKeys
      expression: |-
        variables.newLabels == variables.oldLabels ? [] :
        variables.newLabels.filter(k, variables.newLabels[?k] != variables.oldLabels[?k]) +
        variables.oldLabels.filter(k, !(k in variables.newLabels))
  validations:
    - expression: |-
        !variables.changedKeys.exists(k, {{ include "nodeward.cel.owned" (list .Values.driver.labels "k") }})
      reason: Forbidden
      message: "nodeward/kubelet-labels: a kubelet may not change the driver's labels; point the driver at nodeward, or unset restrictions.confineKubelets"
    - expression: |-
        ['nodeward.io/allowed-labels', 'nodeward.io/max-labels'].all(k,
          object.metadata.?annotations[?k] == (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?k]))
      reason: Forbidden
      message: "nodeward/kubelet-annotations: a kubelet may not change nodeward's restrictions on its Node"
    - expression: |-
        oldObject == null || !variables.changedKeys.exists(k, k in {{ uniq $poolKeys | toJson }})
      reason: Forbidden
      message: "nodeward/kubelet-pool: a kubelet may not change a label that chooses its Node's restrictions"
    # A dangling owner has the garbage collector delete the Node, which sheds its annotations.
    - expression: |-
        object.metadata.?ownerReferences == (oldObject == null ? optional.none() : oldObject.metadata.?ownerReferences)
      reason: Forbidden
      message: "nodeward/kubelet-owners: a kubelet may not change its Node's ownerReferences"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
{{- end }}
