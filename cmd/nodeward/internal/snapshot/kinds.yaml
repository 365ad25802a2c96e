# What the commands know of kinds and files.

# Kinds that run a pod on each node. Those with a collection are listed in a cluster, if it serves them.
everyNode:
  - {kind: DaemonSet, collection: /apis/apps.kruise.io/v1alpha1/daemonsets}
  - {kind: BroadcastJob, collection: /apis/apps.kruise.io/v1alpha1/broadcastjobs}
  - {kind: ExtendedDaemonSet, collection: /apis/datadoghq.com/v1alpha1/extendeddaemonsets}
  - {kind: ExtendedDaemonSetReplicaSet}

# Other kinds with a pod template. Any further kind that has one may run it anywhere, and cannot be judged.
someNodes: [Deployment, StatefulSet, ReplicaSet, ReplicationController, Job, CronJob, CloneSet, Rollout, DeploymentConfig]

# What stands for manifests that are not there: kinds as KIND.GROUP, and patterns of file names.
standIns:
  - cure: Run `kubectl kustomize` on it, and pass the output.
    kinds: [Kustomization.kustomize.config.k8s.io, Component.kustomize.config.k8s.io, Kustomization.kustomize.toolkit.fluxcd.io]
    files: [kustomization.yaml, kustomization.yml, Kustomization]
  - cure: Run `helm template` on its chart, and pass the output.
    kinds: [HelmRelease.helm.toolkit.fluxcd.io, HelmChart.helm.cattle.io, Release.helm.crossplane.io, HelmChartProxy.addons.cluster.x-k8s.io]
    files: [Chart.yaml, helmfile.yaml, "*.tgz"]
  - cure: Pass the manifests that it deploys, or scan the cluster.
    kinds:
      - Application.argoproj.io
      - ApplicationSet.argoproj.io
      - App.kappctrl.k14s.io
      - PackageInstall.packaging.carvel.dev
      - Bundle.fleet.cattle.io
      - GitRepo.fleet.cattle.io
      - ClusterResourceSet.addons.cluster.x-k8s.io
    files: [fleet.yaml]
  - cure: Scan a cluster in which its operator has run.
    kinds:
      - Subscription.operators.coreos.com
      - ClusterServiceVersion.operators.coreos.com
      - ClusterExtension.olm.operatorframework.io
      - DatadogAgent.datadoghq.com
      - Installation.operator.tigera.io
      - ClusterPolicy.nvidia.com
      - RBACDefinition.rbacmanager.reactiveops.io
  - cure: Render it, and pass the output.
    files: ["*.j2", "*.jinja", "*.tmpl", "*.gotmpl", "*.yaml.*tpl", "*.yaml.template", "*.yaml.in", "*.jsonnet", "*.cue"]
