user: kube-system/aws-node
objects:
  - name: asks for a feature
    resource: cninodes.vpcresources.k8s.aws
    object: {metadata: {name: $NODE}}
    merge: {spec: {features: [{name: SecurityGroupsForPods}]}}
  - name: annotates a pod
    resource: pods
    object: {spec: {nodeName: $NODE, containers: [{name: c, image: a}]}}
    merge: {metadata: {annotations: {vpc.amazonaws.com/pod-ips: 192.0.2.1}}}
