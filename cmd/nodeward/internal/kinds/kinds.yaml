# This file lists the kinds of object that run pods or install manifests. The scan uses it in two ways:
#
#   - To read its input. It judges the pods of a workload, and reports an object that stands for other manifests.
#   - To judge RBAC. Whoever may write an object of any kind below can run code in the cluster.
#
# Each kind is written as RESOURCE.GROUP: KIND.

# These kinds run a pod on each node.
everyNode:
  daemonsets.apps: DaemonSet
  daemonsets.apps.kruise.io: DaemonSet
  broadcastjobs.apps.kruise.io: BroadcastJob
  extendeddaemonsets.datadoghq.com: ExtendedDaemonSet
  extendeddaemonsetreplicasets.datadoghq.com: ExtendedDaemonSetReplicaSet

# The scan lists these collections of the kinds above, if the cluster serves them.
collections:
  /apis/apps.kruise.io/v1alpha1/daemonsets: DaemonSet
  /apis/apps.kruise.io/v1alpha1/broadcastjobs: BroadcastJob
  /apis/datadoghq.com/v1alpha1/extendeddaemonsets: ExtendedDaemonSet

# These kinds run a number of pods that does not depend on the number of nodes. If any other kind has a pod
# template, the scan cannot tell where its pods run, and reports it as not read.
someNodes:
  replicationcontrollers: ReplicationController
  deployments.apps: Deployment
  replicasets.apps: ReplicaSet
  statefulsets.apps: StatefulSet
  cronjobs.batch: CronJob
  jobs.batch: Job
  clonesets.apps.kruise.io: CloneSet
  statefulsets.apps.kruise.io: StatefulSet
  deploymentconfigs.apps.openshift.io: DeploymentConfig
  rollouts.argoproj.io: Rollout

# These kinds, and files with these names, stand for manifests that are not in the input.
standIns:
  - fix: Run `kubectl kustomize` on it, and pass the output.
    kinds:
      kustomizations.kustomize.config.k8s.io: Kustomization
      components.kustomize.config.k8s.io: Component
      kustomizations.kustomize.toolkit.fluxcd.io: Kustomization
    files: [kustomization.yaml, kustomization.yml, Kustomization]
  - fix: Run `helm template` on its chart, and pass the output.
    kinds:
      helmreleases.helm.toolkit.fluxcd.io: HelmRelease
      helmcharts.helm.cattle.io: HelmChart
      releases.helm.crossplane.io: Release
      helmchartproxies.addons.cluster.x-k8s.io: HelmChartProxy
      charts.helm.k0sproject.io: Chart
    files: [Chart.yaml, helmfile.yaml, "*.tgz"]
  - fix: Pass the manifests that it deploys, or scan the cluster.
    kinds:
      applications.argoproj.io: Application
      applicationsets.argoproj.io: ApplicationSet
      apps.kappctrl.k14s.io: App
      packageinstalls.packaging.carvel.dev: PackageInstall
      bundles.fleet.cattle.io: Bundle
      gitrepos.fleet.cattle.io: GitRepo
      clusterresourcesets.addons.cluster.x-k8s.io: ClusterResourceSet
      resourcesets.fluxcd.controlplane.io: ResourceSet
    files: [fleet.yaml]
  - fix: Scan a cluster in which its operator has run.
    kinds:
      subscriptions.operators.coreos.com: Subscription
      clusterserviceversions.operators.coreos.com: ClusterServiceVersion
      clusterextensions.olm.operatorframework.io: ClusterExtension
      datadogagents.datadoghq.com: DatadogAgent
      installations.operator.tigera.io: Installation
      clusterpolicies.nvidia.com: ClusterPolicy
      rbacdefinitions.rbacmanager.reactiveops.io: RBACDefinition
  - fix: Render it, and pass the output.
    files: ["*.j2", "*.jinja", "*.tmpl", "*.gotmpl", "*.yaml.*tpl", "*.yaml.template", "*.yaml.in", "*.jsonnet", "*.cue"]

# With these kinds too, the writer chooses code that a controller runs, or manifests that it installs. An object of
# one of these kinds is no sign that the input lacks a DaemonSet.
runCode:
  # The sources and the values of charts and manifests.
  buckets.source.toolkit.fluxcd.io: Bucket
  gitrepositories.source.toolkit.fluxcd.io: GitRepository
  helmcharts.source.toolkit.fluxcd.io: HelmChart
  helmrepositories.source.toolkit.fluxcd.io: HelmRepository
  ocirepositories.source.toolkit.fluxcd.io: OCIRepository
  imagepolicies.image.toolkit.fluxcd.io: ImagePolicy
  imageupdateautomations.image.toolkit.fluxcd.io: ImageUpdateAutomation
  fluxinstances.fluxcd.controlplane.io: FluxInstance
  helmchartconfigs.helm.cattle.io: HelmChartConfig
  bundledeployments.fleet.cattle.io: BundleDeployment
  catalogsources.operators.coreos.com: CatalogSource
  installplans.operators.coreos.com: InstallPlan
  objects.kubernetes.crossplane.io: Object
  functions.pkg.crossplane.io: Function
  providers.pkg.crossplane.io: Provider
  terraforms.infra.contrib.fluxcd.io: Terraform
  # Workflows, pipelines and jobs.
  workflows.argoproj.io: Workflow
  cronworkflows.argoproj.io: CronWorkflow
  workflowtemplates.argoproj.io: WorkflowTemplate
  clusterworkflowtemplates.argoproj.io: ClusterWorkflowTemplate
  sensors.argoproj.io: Sensor
  analysisruns.argoproj.io: AnalysisRun
  experiments.argoproj.io: Experiment
  pipelineruns.tekton.dev: PipelineRun
  pipelines.tekton.dev: Pipeline
  taskruns.tekton.dev: TaskRun
  tasks.tekton.dev: Task
  eventlisteners.triggers.tekton.dev: EventListener
  triggertemplates.triggers.tekton.dev: TriggerTemplate
  scaledjobs.keda.sh: ScaledJob
  jobs.batch.volcano.sh: Job
  jobsets.jobset.x-k8s.io: JobSet
  leaderworkersets.leaderworkerset.x-k8s.io: LeaderWorkerSet
  sparkapplications.sparkoperator.k8s.io: SparkApplication
  rayclusters.ray.io: RayCluster
  rayjobs.ray.io: RayJob
  services.serving.knative.dev: Service
  # Upgrades and settings of the nodes themselves.
  plans.upgrade.cattle.io: Plan
  plans.autopilot.k0sproject.io: Plan
  machineconfigs.machineconfiguration.openshift.io: MachineConfig
  # Kinds that add containers to pods, or create any object.
  sidecarsets.apps.kruise.io: SidecarSet
  advancedcronjobs.apps.kruise.io: AdvancedCronJob
  instrumentations.opentelemetry.io: Instrumentation
  opentelemetrycollectors.opentelemetry.io: OpenTelemetryCollector
  prometheuses.monitoring.coreos.com: Prometheus
  clusterpolicies.kyverno.io: ClusterPolicy
  policies.kyverno.io: Policy
  restores.velero.io: Restore
  thinruntimeprofiles.data.fluid.io: ThinRuntimeProfile
  dataprocesses.data.fluid.io: DataProcess
