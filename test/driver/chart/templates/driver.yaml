{{- $kubelet := .Values.csi.kubelet }}
{{- $socket := printf "%s/csi-plugins/fuse.csi.fluid.io/csi.sock" $kubelet.rootDir }}
{{- /* As in Fluid's chart, useNodeAuthorization makes the plugin patch its Node with the kubelet's kubeconfig. */}}
{{- $mountsKubeconfig := and .Values.csi.useNodeAuthorization (not .Values.grpc) }}
{{- /* The plugin mounts rootDir anyway, so certDir needs a mount of its own only if it is somewhere else. */}}
{{- $mountsCertDir := and $mountsKubeconfig (not (hasPrefix $kubelet.rootDir $kubelet.certDir)) }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: fuse.csi.fluid.io}
spec: {attachRequired: false}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: fluid-csi, namespace: {{ .Values.namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}-plugin}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
  {{- if not .Values.csi.useNodeAuthorization }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .Release.Name }}-plugin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}-plugin}
subjects: [{kind: ServiceAccount, name: fluid-csi, namespace: {{ .Values.namespace }}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: csi-nodeplugin-fluid, namespace: {{ .Values.namespace }}}
spec:
  selector:
    matchLabels: {app: csi-nodeplugin-fluid}
  template:
    metadata:
      labels: {app: csi-nodeplugin-fluid}
    spec:
      serviceAccountName: fluid-csi
      hostNetwork: {{ .Values.csi.config.hostNetwork }}
      tolerations: [{operator: Exists}]
      containers:
        - name: node-driver-registrar
          image: localhost/test-driver:e2e
          command: [driver, registrar, --kubelet-registration-path={{ $socket }}]
          volumeMounts:
            - {name: kubelet-dir, mountPath: {{ $kubelet.rootDir }}, mountPropagation: HostToContainer}
            - {name: registration, mountPath: /registration}
        - name: plugins
          image: localhost/test-driver:e2e
          imagePullPolicy: IfNotPresent
          command: [driver, plugin]
          args:
            - --nodeid=$(NODE)
            - --endpoint={{ $socket }}
            {{- if .Values.grpc }}
            - --nodeward-socket=/run/nodeward/nodeward.sock
            {{- end }}
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: kubelet-dir, mountPath: {{ $kubelet.rootDir }}, mountPropagation: Bidirectional}
            - {name: daemons, mountPath: {{ .Values.runtime.mountRoot }}, mountPropagation: HostToContainer}
            {{- if $mountsKubeconfig }}
            - {name: kubelet-kube-config, mountPath: /etc/kubernetes/kubelet.conf, readOnly: true}
            {{- end }}
            {{- if $mountsCertDir }}
            - {name: kubelet-cert-dir, mountPath: {{ $kubelet.certDir }}, readOnly: true}
            {{- end }}
            {{- if .Values.grpc }}
            - {name: nodeward, mountPath: /run/nodeward, readOnly: true}
            {{- end }}
      volumes:
        - {name: kubelet-dir, hostPath: {path: {{ $kubelet.rootDir }}, type: Directory}}
        - {name: registration, hostPath: {path: {{ $kubelet.rootDir }}/plugins_registry, type: Directory}}
        - {name: daemons, hostPath: {path: {{ .Values.runtime.mountRoot }}, type: DirectoryOrCreate}}
        {{- if $mountsKubeconfig }}
        - {name: kubelet-kube-config, hostPath: {path: {{ $kubelet.kubeConfigFile }}, type: File}}
        {{- end }}
        {{- if $mountsCertDir }}
        - {name: kubelet-cert-dir, hostPath: {path: {{ $kubelet.certDir }}, type: Directory}}
        {{- end }}
        {{- if .Values.grpc }}
        - {name: nodeward, hostPath: {path: /run/nodeward, type: DirectoryOrCreate}}
        {{- end }}
