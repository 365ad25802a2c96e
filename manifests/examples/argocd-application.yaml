# This Application installs nodeward with Argo CD. It shows the state after the first commit that docs/gitops.md
# describes. Sync it with pruning.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nodeward
  namespace: argocd
spec:
  project: default
  source:
    # Use a repository of your own, in which you have committed the output of `nodeward chart manifests/chart`.
    repoURL: https://git.example.com/platform/nodeward.git
    targetRevision: v0.3.0
    path: manifests/chart
    helm:
      valuesObject:
        image:
          repository: registry.example.com/nodeward
        rbac:
          nodeAccess: false
        # Replace this with `agents` and `unlisted` from the output of `nodeward scan -o values`. If you do not run
        # Fluid, copy the whole output.
        agents:
          ebs: {profile: aws-ebs-csi-driver, action: audit}
  destination:
    server: https://kubernetes.default.svc
    namespace: nodeward-system
  syncPolicy:
    # Client-side apply would copy each policy into an annotation, and a large policy exceeds the limit of 256 KiB.
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    managedNamespaceMetadata:
      labels:
        pod-security.kubernetes.io/enforce: privileged
