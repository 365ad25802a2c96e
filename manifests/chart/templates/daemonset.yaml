{{- if and (include "nodeward.serves" .) (eq .Values.mode "daemonset") }}
{{- $name := include "nodeward.fullname" . }}
{{- $mounts := include "nodeward.unlessFalse" (.Values.mounts).enabled }}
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
    # No surge: two pods cannot share a node's port.
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable | default 1 | toJson }}
  template:
    metadata:
      {{- /* Flux gives the chart a new version at every commit, which must not restart the pods. */}}
      labels: {{- omit (include "nodeward.labelsWith" (list . (dict "nodeward.io/sidecar" "true")) | fromYaml) "helm.sh/chart" | toYaml | nindent 8 }}
      annotations:
        {{- /* The sidecar follows its settings by itself; the rollout shows when every node has them. */}}
        {{- include "nodeward.withoutNulls" .Values.podAnnotations | fromJson
          | merge (dict "nodeward.io/settings-checksum" (include "nodeward.settings" . | sha256sum)) | toYaml | nindent 8 }}
    spec:
      {{- include "nodeward.podSpec" . | nindent 6 }}
      # The node's address is the only one that outlives this pod, and the driver reads it once.
      hostNetwork: true
      {{- with (.Values.priorityClass).name }}
      priorityClassName: {{ quote . }}
      {{- end }}
      initContainers:
        # The kubelet makes the state directory for root.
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
            # The brackets suit both address families.
            - --listen=[$(HOST_IP)]:{{ int .Values.ports.kubeconfig }}
            - --http-endpoint=[$(HOST_IP)]:{{ int .Values.ports.http }}
            - --settings=/etc/nodeward/settings.yaml
            {{- if $mounts }}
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
            {{- if $mounts }}
            # /sealed is root's alone in the image, so the pods' mounts show in
            # the mount table while their files stay out of reach.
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
        {{- if $mounts }}
        # OrCreate, so that a wrong kubeletDir costs the view of mounts and not the pod.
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
  # The quota only has to exist; it must not limit other pods of the class.
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ quote .Values.priorityClass.name }}]
{{- end }}
{{- end }}
