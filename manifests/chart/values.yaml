# null unsets a value, as does "" for text and [] for a list. {} keeps a map's defaults.
# These cannot be unset: enabled, mode, driver.name, driver.serviceAccount, driver.labels.values,
# restrictions.maxLabels and allowedLabels, rbac, image.repository, stateDir, kubeletDir and ports.

# false renders nothing, for use as a subchart.
enabled: true

# daemonset:  nodeward runs beside the driver, with an account of its own.
# sidecar:    `nodeward inject` puts it into the driver's pod.
# policyOnly: only the policy, for a driver that patches its Node itself.
mode: daemonset

# Names every object. The default is RELEASE-nodeward, or a release name that holds "nodeward".
fullnameOverride: ""
# Added to every object.
commonLabels: {}

# Other node agents to confine, each to its own keys on its own Node, and to that node's
# objects. They keep their own chart and token, and this chart grants them nothing.
#   ebs: {profile: aws-ebs-csi-driver, action: enforce}   # see files/profiles
#   tuner:
#     serviceAccount: {namespace: tools, name: tuner}     # the default is the profile's
#     action: audit   # audit denies nothing, warns, and logs each write; or enforce
#     allow:          # added to the profile's: exact keys, or prefixes that end in *
#       labels: [example.com/*]
#       annotations: []
#       addTaints: []
#       removeTaints: []
#       conditions: []
#       finalizers: []
#       cordon: false
#       fields: []      # whole fields of the Node, such as spec.providerID
#       dropFields: []  # fields of its status that may be left out, and not changed
#     objects:
#       action: audit   # the default is the agent's
#       resources:      # added to the profile's, as RESOURCE[.GROUP][/SUBRESOURCE]
#         tunings.example.com: {nodeField: spec.nodeName}   # or nodeLabel, or both
#         daemonsets.apps: {onlyAnnotations: [example.com/lock]}
#         serviceaccounts/token: {onlyUnbound: true}
#         configmaps: {deny: true}
agents: {}

# Holds the token of every other pod to the profile own-node. That closes Nodes, and no other object.
unlisted:
  # audit or enforce. `nodeward scan -o values` drafts it, with the exceptions.
  action: ""
  # NAMESPACE/NAME of the controllers that write other Nodes.
  except: []

# For an incident: true denies no agent and no unlisted account, whatever their action. The driver stays confined.
auditOnly: false

# Risks that `nodeward scan` and `nodeward check` let pass, and still show. An entry changes no policy.
# Its reach is others, unknown or cluster, and cluster covers the other two.
#   - {account: datadog/datadog-agent, reach: cluster, reason: It reads the kubelet's API}
accepted: []

# The CSI driver that nodeward labels the Node for. The defaults are Fluid's.
driver:
  # false: no sidecar and no grant, for a cluster that has only agents.
  enabled: true
  # audit is for policyOnly mode, where the grant is not this chart's.
  action: enforce
  name: fuse.csi.fluid.io
  # The policy covers this account in every mode.
  serviceAccount:
    name: fluid-csi
    namespace: fluid-system
  # Lets that account patch Nodes, within the policy, for old pods that still
  # need to while the driver rolls out. In sidecar mode it may anyway.
  transitionalGrant: false
  # The Node labels that it owns. Staging sets the first of the values.
  labels:
    prefixes: [fluid.io/f-]
    keys: [fluid.io/efc-sessmgr]
    values: ["true"]
  # How a volume leads to its labels. Empty a value to turn that rule off.
  volumes:
    # The volume attribute that holds the label's key.
    keyAttribute: mount_pod_node_selector_key
    # Failing that, the key is keyPrefix and an id: the nameAttributes joined by
    # dashes, or what follows pvLabelPrefix in a label of the PV.
    keyPrefix: fluid.io/f-
    nameAttributes: [runtime_namespace, runtime_name]
    pvLabelPrefix: fluid.io/s-
    # Further labels, for the volumes that have the attribute.
    extraLabels:
      - attribute: efc_sessmgr_workdir
        key: fluid.io/efc-sessmgr
    # The attributes that name the filesystem and where its daemon mounts it.
    typeAttribute: mount_type
    pathAttribute: fluid_path

# Limits on adding labels. The Node annotations nodeward.io/max-labels and
# nodeward.io/allowed-labels each replace their default.
restrictions:
  maxLabels: 1000
  allowedLabels: ["*"]
  # Other defaults for some Nodes. The first pool that matches wins.
  #   - nodeSelector: {pool: ml}
  #     maxLabels: 20
  #     allowedLabels: [fluid.io/f-ml-*]
  pools: []
  # Kubelets are held to these limits too. true keeps them from changing owned labels
  # at all: turn it on only once the driver has stopped borrowing the kubelet's kubeconfig.
  confineKubelets: false

proof:
  # The mean time between the dry runs by which each sidecar tests the policy.
  interval: 10m
  # Refuse writes unless the policy is known to be enforced.
  strict: false

mounts:
  # Read the mount table, and refuse to remove a label that is in use.
  # In sidecar mode, turn that off with `inject --mounts=false`.
  enabled: true
  # Put back such a label when someone else removes it.
  repair: true

startupTaint:
  # A taint to remove from the Node once the driver has registered.
  key: ""

rbac:
  # false withholds every right on Nodes. Installing with false, then upgrading
  # to true, makes sure that the policy is in force first.
  nodeAccess: true

# If the repository is localhost/nodeward, build an image, push it, and name it here.
image:
  repository: localhost/nodeward
  # The default is the chart's appVersion. A digest takes the place of the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, or {name: ...} entries.
  pullSecrets: []

monitoring:
  # Both need the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}
  rules:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar, with the label grafana_dashboard=1 and these.
  dashboard:
    enabled: false
    labels: {}

# What follows shapes the DaemonSet.

# On the host. It must be emptied at boot, as /run is.
stateDir: /run/nodeward
kubeletDir: /var/lib/kubelet
# On the node's address. After changing ports.kubeconfig, restart the driver's pods.
ports:
  kubeconfig: 9741
  http: 9742
logging:
  verbosity: 0
  format: text
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 128Mi
priorityClass:
  name: system-node-critical
  # GKE admits that class outside kube-system only with a ResourceQuota for it.
  quota: false
# Under SELinux, writing to the host's /run takes {type: spc_t}.
seLinuxOptions: {}
# nodeward must run wherever the driver does.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: type, operator: NotIn, values: [virtual-kubelet]}
podAnnotations: {}
maxUnavailable: 10%
