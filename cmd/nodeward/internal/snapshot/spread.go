package snapshot

import (
	"bytes"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Some operators create a pod on each node themselves, without a DaemonSet. Their token is then as exposed as a
// DaemonSet's. So in a live cluster, a service account is also judged by the nodes that its other pods run on.

// manyNodes is more than a Deployment with three replicas uses, even during a rollout.
const manyNodes = 5

// spread describes where the pods of one service account run, apart from those of its DaemonSets.
type spread struct {
	// nodes has all the nodes that the pods run on.
	nodes sets.Set[string]
	// operatorNodes has the nodes of the pods that no Deployment, StatefulSet or Job owns.
	operatorNodes sets.Set[string]
	// chosenNodes has the nodes of the pods whose creator, and not the scheduler, has chosen the node.
	chosenNodes sets.Set[string]
	// asDaemonSets describes the pods in case they turn out to count as a DaemonSet's.
	asDaemonSets *Use
}

type spreads map[serviceaccount.Account]*spread

// add takes a pod that is not a DaemonSet's. isOrdinary says whether its owner is a kind such as Deployment.
func (all spreads) add(pod *corev1.Pod, w Workload, isOrdinary bool) {
	node := pod.Spec.NodeName
	if node == "" || pod.DeletionTimestamp != nil {
		return
	}
	who := serviceaccount.OfPod(pod.Namespace, pod.Spec)
	if all[who] == nil {
		all[who] = &spread{sets.New[string](), sets.New[string](), sets.New[string](), newUse()}
	}
	s := all[who]
	s.nodes.Insert(node)
	if !isOrdinary {
		s.operatorNodes.Insert(node)
	}
	if selectsOneNode(pod.Spec) || !isOrdinary && wasCreatedWithNodeName(pod) {
		s.chosenNodes.Insert(node)
	}
	s.asDaemonSets.addDaemonSet(w, pod.Spec)
}

func (s *spread) isLikeDaemonSet(nodesInCluster int) bool {
	isMostOfCluster := func(nodes sets.Set[string]) bool { return 2*len(nodes) > nodesInCluster }
	perNode := s.operatorNodes.Union(s.chosenNodes)
	switch {
	case len(s.chosenNodes) >= manyNodes: // Such an operator may serve only one pool of a large cluster.
	case len(perNode) > 1 && isMostOfCluster(perNode):
	case len(s.nodes) >= manyNodes && isMostOfCluster(s.nodes):
	default:
		return false
	}
	return true
}

// promote makes the pods count as a DaemonSet's for each service account whose token is on as many nodes.
func (all spreads) promote(uses map[serviceaccount.Account]*Use, nodesInCluster int) {
	for who, s := range all {
		if !s.isLikeDaemonSet(nodesInCluster) {
			continue
		}
		use := uses[who]
		if len(use.DaemonSets) > 0 {
			continue // The service account is judged in any case.
		}
		maps.Copy(s.asDaemonSets.Workloads, use.Workloads)
		s.asDaemonSets.SpreadOver = len(s.nodes)
		uses[who] = s.asDaemonSets
	}
}

func selectsOneNode(pod corev1.PodSpec) bool {
	if pod.NodeSelector[corev1.LabelHostname] != "" {
		return true
	}
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return false
	}
	required := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	isOneNode := func(r corev1.NodeSelectorRequirement) bool {
		isName := r.Key == metav1.ObjectNameField || r.Key == corev1.LabelHostname
		return isName && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
	}
	return required != nil && slices.ContainsFunc(required.NodeSelectorTerms, func(t corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(t.MatchFields, t.MatchExpressions), isOneNode)
	})
}

// wasCreatedWithNodeName relies on managedFields, which do not record the binding of a pod by the scheduler.
func wasCreatedWithNodeName(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	})
}
