enabled: true
mode: daemonset
fullnameOverride: ward
commonLabels: {team: storage}
driver:
  name: cache.example.com
  serviceAccount: {name: cache, namespace: storage}
  transitionalGrant: true
  labels: {prefixes: [cache.example.com/], keys: [example.com/cache], values: [wanted, "true", "1"]}
  volumes:
    keyAttribute: key
    keyPrefix: cache.example.com/
    nameAttributes: [bucket]
    pvLabelPrefix: id.example.com/
    extraLabels: [{attribute: shared, key: example.com/cache}]
    typeAttribute: type
    pathAttribute: path
restrictions:
  maxLabels: 999999
  allowedLabels: [cache.example.com/a*, example.com/cache]
  pools: [{nodeSelector: {pool: ml}, maxLabels: 0, allowedLabels: []}]
  confineKubelets: true
proof: {interval: 1h30m, strict: true}
mounts: {enabled: true, repair: false}
startupTaint: {key: example.com/not-ready}
rbac: {nodeAccess: true}
image: {repository: example.com/nodeward, tag: v1, digest: "", pullPolicy: Always, pullSecrets: [one, {name: two}]}
monitoring:
  podMonitor: {enabled: true, labels: {release: prometheus}}
  rules: {enabled: true, labels: {release: prometheus}}
stateDir: /run/ward
kubeletDir: /data/kubelet
ports: {kubeconfig: 9001, http: 9002}
logging: {verbosity: 2, format: json}
resources: {requests: {cpu: 5m}, limits: {memory: 64Mi}}
priorityClass: {name: high, quota: true}
seLinuxOptions: {user: u, role: r, type: t, level: s0}
nodeSelector: {gpu: "true"}
tolerations: [{key: a, operator: Exists}]
affinity: {}
podAnnotations: {a: b}
maxUnavailable: 2
