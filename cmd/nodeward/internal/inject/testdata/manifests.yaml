# A comment before everything.
---
kind:   ConfigMap   # odd spacing stays
apiVersion: v1
data:
  script: |
    ---
    kind: DaemonSet
---
---
# Source: driver/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: csi-nodeplugin-fluid}
futureTop: 9007199254740993
spec:
  template:
    spec:
      futurePod: {a: [1, null]}
      initContainers:
        - {name: setup, image: setup}
      containers:
        - name: node-driver-registrar
          volumeMounts:
            - &root {name: kubelet-dir, mountPath: /data/kubelet/, mountPropagation: HostToContainer}
        - name: plugins
          futureContainer: "on"
          args: [--v=5, --kubelet-kube-config, /etc/old]
          volumeMounts:
            - {<<: *root, mountPropagation: Bidirectional}
            - {name: kubelet-kube-config, mountPath: /etc/old}
            - {name: kubelet-cert-dir, mountPath: /etc/pki}
            - {name: other, mountPath: /other, futureMount: true}
      volumes:
        - {name: kubelet-dir, hostPath: {path: /data/kubelet/}}
        - {name: kubelet-kube-config, hostPath: {path: /etc/kubernetes/kubelet.conf}}
        - {name: kubelet-cert-dir, hostPath: {path: /etc/pki}}
        - {name: other, futureVolume: {}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: another}}
