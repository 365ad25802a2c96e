// Package fleet finds what a release runs on the nodes: nodeward's pods, and the CSI plugin's.
package fleet

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/internal/settings"
)

// DaemonSet is a DaemonSet with its pods. During a rollout, a pod's Shape can differ from that of the template.
type DaemonSet struct {
	appsv1.DaemonSet
	fluid.Shape
	Pods []Pod

	selector labels.Selector
	stateDir string
}

// Describe returns the DaemonSet, without its pods, as the release sees it.
func Describe(set appsv1.DaemonSet, r installed.Release) *DaemonSet {
	selector, _ := metav1.LabelSelectorAsSelector(set.Spec.Selector) // The API server has validated it.
	shape := fluid.ShapeOf(set.Spec.Template.Spec, r.StateDir)
	return &DaemonSet{DaemonSet: set, Shape: shape, selector: selector, stateDir: r.StateDir}
}

func (d *DaemonSet) String() string { return d.Namespace + "/" + d.Name }

// Fleet contains nodeward's own DaemonSet, if the release has one, and the CSI plugin's DaemonSets.
type Fleet struct{ Own, Plugins []*DaemonSet }

// Of picks the release's DaemonSets from all. A DaemonSet is the CSI plugin's if it runs as the driver's service
// account, or if it has the given name and does not run as another release's driver. Fluid's default name stands for
// Fluid's plugin under any name.
func Of(r installed.Release, releases []installed.Release, all []appsv1.DaemonSet, name string) (f Fleet) {
	if r.NoDriver {
		return f
	}
	for _, set := range all {
		who := serviceaccount.OfPod(set.Namespace, set.Spec.Template.Spec)
		isClaimed := slices.ContainsFunc(releases, func(other installed.Release) bool {
			return !other.NoDriver && other.DriverAccount == who
		})
		hasName := set.Name == name
		if name == fluid.DaemonSet {
			hasName = r.Settings.Driver.Name == settings.FluidDriver && fluid.IsPlugin(set.Name, set.Spec.Template.Spec)
		}
		isPluginByName := hasName && !isClaimed
		switch {
		case r.Owns(set):
			f.Own = append(f.Own, Describe(set, r))
		case who == r.DriverAccount || isPluginByName:
			f.Plugins = append(f.Plugins, Describe(set, r))
		}
	}
	return f
}

// Add keeps the pod if it belongs to one of the fleet's DaemonSets.
func (f Fleet) Add(pod *corev1.Pod) {
	for _, set := range slices.Concat(f.Own, f.Plugins) {
		if pod.Namespace == set.Namespace && set.selector.Matches(labels.Set(pod.Labels)) {
			set.Pods = append(set.Pods, summarize(pod, set.stateDir))
		}
	}
}

// KeepOn drops the pods that are on none of these Nodes. Fluid's plugin has a pending pod on each Windows node.
func (f Fleet) KeepOn(nodes []cluster.Node) {
	names := sets.New[string]()
	for _, node := range nodes {
		names.Insert(node.Name)
	}
	for _, set := range slices.Concat(f.Own, f.Plugins) {
		set.Pods = slices.DeleteFunc(set.Pods, func(pod Pod) bool { return !names.Has(pod.Node) })
	}
}

// Pods returns nodeward's pods and the CSI plugin's pods.
func (f Fleet) Pods() (pods []Pod) {
	for _, set := range slices.Concat(f.Own, f.Plugins) {
		pods = append(pods, set.Pods...)
	}
	return pods
}

// Sidecars returns the pod with the sidecar on each node, and prefers a ready sidecar. For a node that has only the
// CSI plugin, it returns the plugin's pod, whose Sidecar is nil.
func (f Fleet) Sidecars() map[string]Pod {
	byNode := map[string]Pod{}
	for _, pod := range f.Pods() {
		if known := byNode[pod.Node].Sidecar; known == nil || !known.Ready && pod.Sidecar != nil {
			byNode[pod.Node] = pod
		}
	}
	return byNode
}

// Accounts returns the service accounts that the DaemonSets and their pods run as, each once.
func Accounts(daemonSets []*DaemonSet) []serviceaccount.Account {
	accounts := sets.New[serviceaccount.Account]()
	for _, set := range daemonSets {
		accounts.Insert(serviceaccount.OfPod(set.Namespace, set.Spec.Template.Spec))
		for _, pod := range set.Pods {
			accounts.Insert(pod.Account)
		}
	}
	return slices.SortedFunc(slices.Values(accounts.UnsortedList()), serviceaccount.Account.Compare)
}
