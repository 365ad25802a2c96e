# The values of nodeward's chart. docs/values.md lists them with their types, and with the fields of each entry.
#
# To unset a value, set it to null. For text you can also use "", and for a list []. An empty map, {}, keeps the
# map's defaults. These values cannot be unset: enabled, mode, driver.name, driver.serviceAccount,
# driver.labels.values, restrictions.maxLabels, restrictions.allowedLabels, rbac, image.repository, stateDir,
# kubeletDir and ports.

# Whether to render anything. This is for a wrapper chart. Setting it to false does not turn enforcement off, because
# the enforcing policies stay in the cluster. For that, use auditOnly.
enabled: true

# Where the sidecar runs. With daemonset, it runs in a DaemonSet of its own, beside the CSI plugin. With sidecar,
# `nodeward inject` adds it to the plugin's pod. With policyOnly there is no sidecar, and the policy restricts a
# plugin that patches its Node itself.
mode: daemonset

# The name of the chart's objects. The default is the release's name, with -nodeward added unless the name contains
# that word.
fullnameOverride: ""

# Labels to add to every object.
commonLabels: {}

# The node agents to restrict, each under a key of your choice. An agent keeps its own chart, service account and
# RBAC permissions. nodeward grants it nothing, and only denies requests.
#
#   agents:
#     ebs:
#       profile: aws-ebs-csi-driver
#       action: enforce
#     tuner:
#       serviceAccount: {namespace: tools, name: tuner}
#       action: audit
#       allow:
#         labels: [example.com/*]
#       objects:
#         resources:
#           tunings.example.com: {nodeField: spec.nodeName}
agents: {}

unlisted:
  # The action for every pod whose service account these values do not list: audit, enforce, or "" for none. Such a
  # pod may change only ordinary labels, annotations and conditions of its own Node. Its writes to other kinds of
  # object are not restricted.
  action: ""
  # The service accounts that are exempt from `unlisted`, each as NAMESPACE/NAME. List the controllers that write
  # other Nodes or use nodes/proxy, such as a cluster autoscaler.
  except: []

# Set this to true in an emergency. It puts every agent, and `unlisted`, in audit, and leaves their entries as they are.
# The CSI driver and the kubelets stay restricted.
auditOnly: false

# The RBAC permissions beyond a node that you accept, by service account. `nodeward scan` and `nodeward check` still
# show them, but fail only for others. An entry changes no policy. `nodeward scan -o accepted` prints the entries.
#
#   accepted:
#     - account: kube-system/kured
#       rights: [create pods/eviction]
#       reason: kured must evict pods to drain its node.
#       expires: "2027-06-30"
accepted: []

scheduledScan:
  # Whether to run `nodeward scan` regularly in a CronJob, with a read-only role. Its Job fails if the scan fails, or if
  # one of this release's policies is missing or has been edited. It needs nodeward's image.
  enabled: false
  # When to run the scan, in the format of a CronJob's schedule.
  schedule: "17 * * * *"
  # The resource requests and limits of the scan's container.
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      memory: 512Mi
  # The nodeSelector of the scan's pods. An attacker on the node that runs the scan could fake its result, so prefer
  # nodes that you trust.
  nodeSelector:
    kubernetes.io/os: linux
  # The tolerations of the scan's pods.
  tolerations: []

driver:
  # Whether nodeward labels Nodes for a CSI driver. Set this to false if you only restrict agents. The chart then runs
  # no pods and grants no permissions. The other defaults under `driver` are for Fluid.
  enabled: true
  # The action for the driver's service account: enforce or audit. audit works only in policyOnly mode, because the
  # chart never grants permissions that it does not also restrict.
  action: enforce
  # The name of the CSI driver, as in its CSIDriver object.
  name: fuse.csi.fluid.io
  serviceAccount:
    # The name of the CSI plugin's service account. The policy restricts it in every mode.
    name: fluid-csi
    # The namespace of the CSI plugin's service account.
    namespace: fluid-system
  # Whether to grant the plugin's service account permission to patch Nodes, within the policy. Turn this on during
  # the migration if the plugin patches Nodes itself today, so that its old pods keep working until they are replaced.
  transitionalGrant: false
  labels:
    # The driver may set and remove the Node labels whose keys start with one of these prefixes.
    prefixes: [fluid.io/f-]
    # The driver may also set and remove the labels with exactly these keys.
    keys: [fluid.io/efc-sessmgr]
    # The values that those labels may have. When a volume is staged over gRPC, nodeward sets the first.
    values: ["true"]
  volumes:
    # The volume attribute that has the key of the volume's label. To turn this or any rule below off, set it to ""
    # or [].
    keyAttribute: mount_pod_node_selector_key
    # If a volume lacks that attribute, the key of its label is this prefix, followed by an ID.
    keyPrefix: fluid.io/f-
    # The volume attributes that make up the ID, joined by dashes.
    nameAttributes: [runtime_namespace, runtime_name]
    # If the attributes give no ID, it is the rest of the PersistentVolume's label that starts with this prefix.
    pvLabelPrefix: fluid.io/s-
    # Further labels that some volumes need.
    extraLabels:
      - attribute: efc_sessmgr_workdir
        key: fluid.io/efc-sessmgr
    # The volume attribute that has the type of the file system. With pathAttribute, it tells a PersistentVolume's
    # mount from an inline volume of the same name.
    typeAttribute: mount_type
    # The volume attribute that has the path at which the FUSE pod mounts the file system on the host.
    pathAttribute: fluid_path

restrictions:
  # The largest number of the driver's labels on one Node. With Fluid, each label starts a FUSE pod. A Node's
  # annotation nodeward.io/max-labels replaces this.
  maxLabels: 1000
  # The driver's labels that may be added to a Node, as exact keys or as prefixes that end in *. A Node's annotation
  # nodeward.io/allowed-labels replaces this.
  allowedLabels: ["*"]
  # Other limits for some Nodes. The first pool that selects a Node applies.
  #
  #   pools:
  #     - nodeSelector: {pool: ml}
  #       maxLabels: 20
  #       allowedLabels: [fluid.io/f-ml-*]
  pools: []
  # Whether to deny every change that a kubelet makes to the driver's labels. Turn this on only after the plugin has
  # stopped using the kubelet's kubeconfig. Even when it is off, kubelets must keep to the limits above.
  confineKubelets: false

proof:
  # The average time between two policy self-tests. In a self-test, the sidecar sends a forbidden dry-run request and
  # expects a denial.
  interval: 10m
  # Whether the sidecar stops changing labels when a self-test fails. By default it reports the failure and goes on.
  strict: false

mounts:
  # Whether the sidecar reads the mount table, so that it can refuse to remove a label whose volume is mounted.
  # In sidecar mode, also pass --mounts=false to `nodeward inject` to turn this off.
  enabled: true
  # Whether the sidecar puts such a label back when something else removes it.
  repair: true

startupTaint:
  # The key of a taint that the sidecar removes from its Node once the CSI driver has registered there.
  key: ""

rbac:
  # Whether the chart grants its permissions on Nodes. Install with false and then upgrade to true, so that the policy
  # is in force before the permissions exist.
  nodeAccess: true

image:
  # The repository of nodeward's image. No registry serves localhost/nodeward, so build the image, push it, and set
  # its repository here.
  repository: localhost/nodeward
  # The image's tag. The default is the chart's appVersion.
  tag: ""
  # The image's digest. If it is set, it is used instead of the tag.
  digest: ""
  # The container's imagePullPolicy.
  pullPolicy: IfNotPresent
  # The Secrets to pull the image with, as names or as {name: ...} entries.
  pullSecrets: []

monitoring:
  podMonitor:
    # Whether to create a PodMonitor for the sidecars. This needs the Prometheus Operator.
    enabled: false
    # Labels to add to the PodMonitor.
    labels: {}
  rules:
    # Whether to create a PrometheusRule with the alerts. This needs the Prometheus Operator.
    enabled: false
    # Labels to add to the PrometheusRule.
    labels: {}
  dashboard:
    # Whether to create a ConfigMap with a Grafana dashboard. It has the label grafana_dashboard=1.
    enabled: false
    # More labels to add to that ConfigMap.
    labels: {}

# The directory on the host for the generated kubeconfig and the socket. It must be emptied at boot, as /run is.
stateDir: /run/nodeward

# The kubelet's root directory on the host.
kubeletDir: /var/lib/kubelet

ports:
  # The port on the node's address that the generated kubeconfig points to. After you change it, restart the CSI
  # plugin's pods.
  kubeconfig: 9741
  # The port on the node's address for health checks and metrics.
  http: 9742

logging:
  # The sidecar's log level, from 0 to 10.
  verbosity: 0
  # The format of the sidecar's log.
  format: text

# The sidecar's resource requests and limits.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 128Mi

priorityClass:
  # The priority class of nodeward's pods.
  name: system-node-critical
  # Whether to create a ResourceQuota for that class. GKE requires one in any namespace other than kube-system.
  quota: false

# The SELinux options of nodeward's pods. Under SELinux, they need {type: spc_t} to write to the host's /run.
seLinuxOptions: {}

# The nodeSelector of nodeward's pods. They must run on every node where the CSI plugin runs.
nodeSelector:
  kubernetes.io/os: linux

# The tolerations of nodeward's pods.
tolerations:
  - operator: Exists

# The affinity of nodeward's pods. The default keeps them off virtual nodes.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: type, operator: NotIn, values: [virtual-kubelet]}

# Annotations to add to nodeward's pods.
podAnnotations: {}

# How many of the DaemonSet's pods may be unavailable during an upgrade, as a number or a percentage.
maxUnavailable: 10%
