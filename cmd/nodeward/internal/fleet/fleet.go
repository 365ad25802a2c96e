// Package fleet is what a release has on the nodes: nodeward's pods, and the driver's.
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
	"github.com/nodeward/nodeward/internal/settings"
)

// DaemonSet is one with its pods. Their shapes differ from its own during a rollout.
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
	return &DaemonSet{DaemonSet: set, Shape: fluid.ShapeOf(set.Spec.Template.Spec, r.StateDir), selector: selector, stateDir: r.StateDir}
}

func (d *DaemonSet) String() string { return d.Namespace + "/" + d.Name }

// Fleet holds nodeward's own DaemonSet, if it has one, and the driver's.
type Fleet struct{ Own, Plugins []*DaemonSet }

// Of picks the release's DaemonSets from all. The driver's are those with its account, and the one that the
// user has named. If that is Fluid's name, it stands for Fluid's plugin, unless another release has that.
func Of(r installed.Release, releases []installed.Release, all []appsv1.DaemonSet, name string) (f Fleet) {
	for _, set := range all {
		who := cluster.AccountOf(set.Namespace, set.Spec.Template.Spec)
		anothers := slices.ContainsFunc(releases, func(other installed.Release) bool { return !other.NoDriver && other.DriverAccount == who })
		named := set.Name == name
		if name == fluid.DaemonSet {
			named = r.Settings.Driver.Name == settings.FluidDriver && fluid.IsPlugin(set.Name, set.Spec.Template.Spec)
		}
		switch {
		case r.NoDriver:
		case r.Owns(set):
			f.Own = append(f.Own, Describe(set, r))
		case who == r.DriverAccount || named && !anothers:
			f.Plugins = append(f.Plugins, Describe(set, r))
		}
	}
	return f
}

// Add keeps the pod if it is one of the fleet's.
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

// Pods returns nodeward's and the driver's.
func (f Fleet) Pods() (pods []Pod) {
	for _, set := range slices.Concat(f.Own, f.Plugins) {
		pods = append(pods, set.Pods...)
	}
	return pods
}

// Sidecars returns, for each node that has a pod of the fleet, the one with its
// sidecar. Of several, that is a ready one. Its Sidecar is nil if there is none.
func (f Fleet) Sidecars() map[string]Pod {
	byNode := map[string]Pod{}
	for _, pod := range f.Pods() {
		if known := byNode[pod.Node].Sidecar; known == nil || !known.Ready && pod.Sidecar != nil {
			byNode[pod.Node] = pod
		}
	}
	return byNode
}

// Accounts returns those that the DaemonSets and their pods run as, each once.
func Accounts(daemonSets []*DaemonSet) []cluster.Account {
	accounts := sets.New[cluster.Account]()
	for _, set := range daemonSets {
		accounts.Insert(cluster.AccountOf(set.Namespace, set.Spec.Template.Spec))
		for _, pod := range set.Pods {
			accounts.Insert(pod.Account)
		}
	}
	return slices.SortedFunc(slices.Values(accounts.UnsortedList()), cluster.Account.Compare)
}
