{{- if and (include "nodeward.runsSidecar" .) (eq .Values.mode "daemonset") }}
{{- $name := include "nodeward.fullname" . }}
{{- $readsMounts := include "nodeward.unlessFalse" (.Values.mounts).enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nodeward.selectorLabels" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # There is no maxSurge, because two pods on a node cannot listen on the same port.
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable | default 1 | toJson }}
  template:
    metadata:
      {{- $sidecarLabel := dict "nodeward.io/sidecar" "true" }}
      {{- $labels := include "nodeward.labelsWith" (dict "root" . "extra" $sidecarLabel) | fromYaml }}
      {{- /* The chart's version is left out. Flux changes it at every commit, which must not restart the pods. */}}
      labels: {{- omit $labels "helm.sh/chart" | toYaml | nindent 8 }}
      annotations:
        {{- /*
        The sidecar reloads its settings without a restart. The checksum starts a rollout anyway, so that `kubectl
        rollout status` shows when every node has the new settings.
        */}}
        {{- $checksum := dict "nodeward.io/settings-checksum" (include "nodeward.settings" . | sha256sum) }}
        {{- $podAnnotations := include "nodeward.withoutNulls" .Values.podAnnotations | fromJson }}
        {{- merge $checksum $podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "nodeward.podSpec" . | nindent 6 }}
      # The CSI plugin reads the sidecar's address only once. The node's address stays the same when this pod is
      # replaced.
      hostNetwork: true
      {{- with (.Values.priorityClass).name }}
      priorityClassName: {{ quote . }}
      {{- end }}
      initContainers:
        # The kubelet creates the state directory with root as its owner. This container gives it to nodeward's user.
        - name: prepare
          {{- include "nodeward.container" . | nindent 10 }}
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
          {{- include "nodeward.container" . | nindent 10 }}
          args:
            - serve
            - --node-name=$(NODE_NAME)
            - --state-dir=/run/nodeward
            # The brackets are needed for an IPv6 address, and also work with an IPv4 address.
            - --listen=[$(HOST_IP)]:{{ int .Values.ports.kubeconfig }}
            - --http-endpoint=[$(HOST_IP)]:{{ int .Values.ports.http }}
            - --settings=/etc/nodeward/settings.yaml
            {{- if $readsMounts }}
            - --kubelet-dir=/sealed/kubelet
            {{- end }}
            - --logging-format={{ (.Values.logging).format | default "text" }}
            - --v={{ int (.Values.logging).verbosity }}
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
              containerPort: {{ int .Values.ports.kubeconfig }}
            - name: nodeward-http
              containerPort: {{ int .Values.ports.http }}
          livenessProbe:
            httpGet: {path: /healthz, port: nodeward-http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: nodeward-http}
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext: {{- include "nodeward.unprivileged" . | nindent 12 }}
          volumeMounts:
            {{- include "nodeward.tokenMount" . | nindent 12 }}
            - name: settings
              mountPath: /etc/nodeward
              readOnly: true
            - name: state
              mountPath: /run/nodeward
            {{- if $readsMounts }}
            # In the image, only root may enter /sealed. The sidecar can thus see the pods' mounts in its mount table,
            # but cannot read their files.
            - name: pods
              mountPath: /sealed/kubelet/pods
              mountPropagation: HostToContainer
              readOnly: true
            {{- end }}
      volumes:
        {{- include "nodeward.tokenVolume" . | nindent 8 }}
        - name: settings
          configMap:
            name: {{ include "nodeward.settingsName" . | quote }}
        - name: state
          hostPath:
            path: {{ clean .Values.stateDir | quote }}
            type: DirectoryOrCreate
        {{- if $readsMounts }}
        # With DirectoryOrCreate, the pod still starts if kubeletDir is wrong. It then only fails to see the mounts.
        - name: pods
          hostPath:
            path: {{ printf "%s/pods" .Values.kubeletDir | clean | quote }}
            type: DirectoryOrCreate
        {{- end }}
{{- if and (.Values.priorityClass).quota (.Values.priorityClass).name }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
spec:
  # GKE only requires that a quota exists. It is huge so that it does not limit other pods of this priority class.
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ quote .Values.priorityClass.name }}]
{{- end }}
{{- end }}
