# These manifests stand for a small cluster, so that you can try `nodeward scan -f` without one.
# They have only the parts that the scan reads, and are not meant to be installed.

# The node plugin of the EBS CSI driver removes a startup taint from its Node.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ebs-csi-node, namespace: kube-system}
spec:
  selector: {matchLabels: {app: ebs-csi-node}}
  template:
    metadata: {labels: {app: ebs-csi-node}}
    spec:
      serviceAccountName: ebs-csi-node-sa
      containers:
        - {name: plugin, image: registry.example.com/aws-ebs-csi-driver:v1}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebs-csi-node}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebs-csi-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebs-csi-node}
subjects:
  - {kind: ServiceAccount, name: ebs-csi-node-sa, namespace: kube-system}
---
# kured drains its node and reboots it.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kured, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kured}}
  template:
    metadata: {labels: {app: kured}}
    spec:
      serviceAccountName: kured
      containers:
        - {name: kured, image: registry.example.com/kured:v1}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kured}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [kured], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kured}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kured}
subjects:
  - {kind: ServiceAccount, name: kured, namespace: kube-system}
---
# This is an in-house agent that nodeward has no profile for. It labels its Node.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: tuner, namespace: tools}
spec:
  selector: {matchLabels: {app: tuner}}
  template:
    metadata: {labels: {app: tuner}}
    spec:
      serviceAccountName: tuner
      containers:
        - {name: tuner, image: registry.example.com/tuner:v1}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tuner}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tuner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tuner}
subjects:
  - {kind: ServiceAccount, name: tuner, namespace: tools}
---
# This controller is not a DaemonSet. Its job is to write other Nodes.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-autoscaler, namespace: kube-system}
spec:
  selector: {matchLabels: {app: cluster-autoscaler}}
  template:
    metadata: {labels: {app: cluster-autoscaler}}
    spec:
      serviceAccountName: cluster-autoscaler
      containers:
        - {name: autoscaler, image: registry.example.com/cluster-autoscaler:v1}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-autoscaler}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-autoscaler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-autoscaler}
subjects:
  - {kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system}
