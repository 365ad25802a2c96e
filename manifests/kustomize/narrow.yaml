# This patch removes the kubelet's credentials from Fluid's pod. In place of the kubelet's whole directory, it mounts
# only the subdirectories that the plugin needs.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: csi-nodeplugin-fluid
spec:
  template:
    spec:
      containers:
        - name: node-driver-registrar
          volumeMounts:
            - {mountPath: /var/lib/kubelet, $patch: delete}
            - {name: kubelet-csi-plugins, mountPath: /var/lib/kubelet/csi-plugins, mountPropagation: HostToContainer}
        - name: plugins
          # Fluid 1.0.7 and 1.0.8 set this key twice, which Kustomize cannot print. This removes one copy, and the last
          # patch in kustomization.yaml makes sure that the key is still set.
          imagePullPolicy: null
          volumeMounts:
            - {mountPath: /var/lib/kubelet, $patch: delete}
            - {mountPath: /etc/kubernetes/kubelet.conf, $patch: delete}
            - {name: kubelet-pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}
            - {name: kubelet-plugins, mountPath: /var/lib/kubelet/plugins, mountPropagation: Bidirectional}
            - {name: kubelet-csi-plugins, mountPath: /var/lib/kubelet/csi-plugins, mountPropagation: Bidirectional}
            - {name: nodeward-state, mountPath: /run/nodeward, readOnly: true}
      volumes:
        - {name: kubelet-dir, $patch: delete}
        - {name: kubelet-kube-config, $patch: delete}
        - {name: kubelet-cert-dir, $patch: delete}
        - {name: kubelet-pods, hostPath: {path: /var/lib/kubelet/pods, type: Directory}}
        - {name: kubelet-plugins, hostPath: {path: /var/lib/kubelet/plugins, type: Directory}}
        - {name: kubelet-csi-plugins, hostPath: {path: /var/lib/kubelet/csi-plugins, type: DirectoryOrCreate}}
