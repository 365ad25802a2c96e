# Sets conditions, by a patch of status. Add those of your own monitors with allow.
source: {repository: kubernetes/node-problem-detector, release: v1.36.0, commit: 19d58b0e}
tested: run
images:
  - node-problem-detector
serviceAccount: {namespace: kube-system, name: node-problem-detector}
allow:
  # Those of all the configurations that it ships.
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
