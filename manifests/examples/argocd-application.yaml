# nodeward under Argo CD, as the first commit of docs/gitops.md leaves it. Sync it with pruning.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nodeward
  namespace: argocd
spec:
  project: default
  source:
    # Holds what `nodeward chart manifests/chart` writes.
    repoURL: https://git.example.com/platform/nodeward.git
    targetRevision: v0.3.0
    path: manifests/chart
    helm:
      valuesObject:
        image:
          repository: registry.example.com/nodeward
        rbac:
          nodeAccess: false
        # The agents and unlisted that `nodeward scan -o values` prints go here. With no Fluid to move, take all of it.
        agents:
          ebs: {profile: aws-ebs-csi-driver, action: audit}
  destination:
    server: https://kubernetes.default.svc
    namespace: nodeward-system
  syncPolicy:
    # Client-side apply copies a policy into an annotation, which has room for 256 KiB.
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    managedNamespaceMetadata:
      labels:
        pod-security.kubernetes.io/enforce: privileged
