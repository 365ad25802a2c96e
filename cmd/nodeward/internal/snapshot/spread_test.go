package snapshot

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

func TestWhichPodsCountAsThoseOfADaemonSet(t *testing.T) {
	for name, c := range map[string]struct {
		pods, nodes int
		// isDeployment is false for pods that an operator creates itself.
		isDeployment bool
		choosesNode  bool
		want         bool
	}{
		"three replicas on three nodes":       {pods: 3, nodes: 3, isDeployment: true},
		"many replicas in a large cluster":    {pods: 10, nodes: 100, isDeployment: true},
		"replicas on most of many nodes":      {pods: 6, nodes: 8, isDeployment: true, want: true},
		"one pod on the only node":            {pods: 1, nodes: 1, choosesNode: true},
		"an operator's pod on each node":      {pods: 3, nodes: 3, want: true},
		"an operator's pods on a few nodes":   {pods: 3, nodes: 100, choosesNode: true},
		"an operator's pods on a whole pool":  {pods: 5, nodes: 100, choosesNode: true, want: true},
		"a Deployment for each of some nodes": {pods: 2, nodes: 3, isDeployment: true, choosesNode: true, want: true},
	} {
		all := spreads{}
		for i := range c.pods {
			pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: fmt.Sprint("node-", i)}}
			if c.choosesNode {
				pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: pod.Spec.NodeName}
			}
			all.add(pod, Workload{Kind: "Agent", Name: "a"}, c.isDeployment)
		}
		require.Equal(t, c.want, all[serviceaccount.Account{Name: "default"}].isLikeDaemonSet(c.nodes), name)
	}
}
