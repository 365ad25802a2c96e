# node-problem-detector sets conditions with a patch of its Node's status. If you have monitors of your own, add their
# conditions to the agent's `allow`.
source: {repository: kubernetes/node-problem-detector, release: v1.36.0, commit: 19d58b0e}
tested: run
reach: {before: others, after: node}
images:
  - node-problem-detector
serviceAccount: {namespace: kube-system, name: node-problem-detector}
allow:
  # These are the conditions of all the configurations that node-problem-detector ships with.
  conditions:
    - ContainerRuntimeUnhealthy
    - CorruptDockerOverlay2
    - CperHardwareErrorFatal
    - DiskBadBlock
    - FrequentContainerdRestart
    - FrequentDockerRestart
    - FrequentKubeletRestart
    - FrequentUnregisterNetDevice
    - KernelDeadlock
    - KubeProxyUnhealthy
    - KubeletUnhealthy
    - NTPProblem
    - ReadonlyFilesystem
    - XfsShutdown
