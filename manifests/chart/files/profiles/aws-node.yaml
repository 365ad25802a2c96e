# The Amazon VPC CNI patches the CNINode that has its node's name. With ANNOTATE_POD_IP, it also patches the pods on its
# node. It does not write its Node.
source: {repository: aws/amazon-vpc-cni-k8s, release: v1.23.0, commit: 0c65d58c}
tested: read
reach: {before: others, after: node}
images:
  - amazon-k8s-cni
serviceAccount: {namespace: kube-system, name: aws-node}
objects:
  resources:
    cninodes.vpcresources.k8s.aws: {nodeField: metadata.name}
    pods: {nodeField: spec.nodeName}
