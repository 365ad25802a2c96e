# These requests are modelled on the agent's pkg/exporters/k8sexporter/problemclient/problem_client.go.
user: kube-system/node-problem-detector
cases:
  - name: sets its conditions
    subresource: status
    strategic:
      status:
        conditions:
          - &first
            type: KernelDeadlock
            status: "False"
            lastHeartbeatTime: &now "2026-08-22T00:00:00Z"
            lastTransitionTime: *now
          - {type: XfsShutdown, status: "False"}
          - {type: CperHardwareErrorFatal, status: "False"}
          - {type: ReadonlyFilesystem, status: "False"}
          - {type: CorruptDockerOverlay2, status: "False"}
          - {type: FrequentUnregisterNetDevice, status: "False"}
          - {type: FrequentKubeletRestart, status: "False"}
          - {type: FrequentDockerRestart, status: "False"}
          - {type: FrequentContainerdRestart, status: "False"}
          - {type: ContainerRuntimeUnhealthy, status: "False"}
          - {type: KubeletUnhealthy, status: "False"}
          - {type: KubeProxyUnhealthy, status: "False"}
          - {type: NTPProblem, status: "False"}
          - {type: DiskBadBlock, status: "False"}
  - name: sends them again in another order
    node: {status: {conditions: [*first, {type: Ready, status: "True"}, {type: XfsShutdown, status: "False"}]}}
    subresource: status
    strategic: {status: {conditions: [{type: XfsShutdown, status: "True"}, *first]}}
