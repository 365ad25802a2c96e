# These manifests stand for three agents that have known fixes, so that you can try docs/fixes.md without their charts.
# They have only the parts that the scan reads, and are not meant to be installed.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: datadog, namespace: datadog}
spec:
  template:
    spec:
      serviceAccountName: datadog
      containers:
        - {name: agent, image: registry.example.com/datadog/agent:7}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: datadog}
rules:
  - {apiGroups: [""], resources: [nodes/metrics, nodes/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: datadog}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: datadog}
subjects:
  - {kind: ServiceAccount, name: datadog, namespace: datadog}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: spire-agent, namespace: spire}
spec:
  template:
    spec:
      serviceAccountName: spire-agent
      containers:
        - {name: agent, image: registry.example.com/spiffe/spire-agent:1}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: spire-agent}
rules:
  - {apiGroups: [""], resources: [pods, nodes/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: spire-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: spire-agent}
subjects:
  - {kind: ServiceAccount, name: spire-agent, namespace: spire}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: filebeat, namespace: logging}
spec:
  template:
    spec:
      serviceAccountName: filebeat
      containers:
        - {name: filebeat, image: registry.example.com/beats/filebeat:8}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: filebeat, namespace: logging}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: filebeat, namespace: logging}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: filebeat}
subjects:
  - {kind: ServiceAccount, name: filebeat, namespace: logging}
