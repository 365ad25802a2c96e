// Package fleet finds what a release runs on the nodes: nodeward's pods, and the CSI plugin's.
package fleet

import (
	"maps"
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

// DaemonSet is a DaemonSet with its pods. During a rollout, a pod's Setup can differ from that of the template.
type DaemonSet struct {
	appsv1.DaemonSet
	fluid.Setup
	Pods []Pod

	selector labels.Selector
	stateDir string
}

// Describe returns the DaemonSet without its pods. Its Setup depends on the release's state directory.
func Describe(set appsv1.DaemonSet, r installed.Release) *DaemonSet {
	selector, _ := metav1.LabelSelectorAsSelector(set.Spec.Selector) // The API server has validated it.
	setup := fluid.SetupOf(set.Spec.Template.Spec, r.StateDir)
	return &DaemonSet{DaemonSet: set, Setup: setup, selector: selector, stateDir: r.StateDir}
}

func (d *DaemonSet) String() string { return d.Namespace + "/" + d.Name }

// Fleet contains the DaemonSets of one release.
type Fleet struct {
	// Own contains nodeward's DaemonSet, if the release has one.
	Own []*DaemonSet
	// Plugins contains the DaemonSets of the CSI plugin.
	Plugins []*DaemonSet
}

// Of picks the DaemonSets of the release r from all. A DaemonSet is the CSI plugin's if it runs as the driver's service
// account, or if it has the plugin's name and does not run as the driver of any other release.
func Of(r installed.Release, releases []installed.Release, all []appsv1.DaemonSet, pluginName string) Fleet {
	var f Fleet
	if r.NoDriver {
		return f
	}
	for _, set := range all {
		who := serviceaccount.OfPod(set.Namespace, set.Spec.Template.Spec)
		isPluginByName := hasPluginName(set, r, pluginName) && !isDriverOfAny(releases, who)
		switch {
		case r.Owns(set):
			f.Own = append(f.Own, Describe(set, r))
		case who == r.DriverAccount || isPluginByName:
			f.Plugins = append(f.Plugins, Describe(set, r))
		}
	}
	return f
}

// hasPluginName compares the DaemonSet's name with pluginName. Fluid's default name is special: it stands for Fluid's
// plugin under any name, and only if the release serves Fluid.
func hasPluginName(set appsv1.DaemonSet, r installed.Release, pluginName string) bool {
	if pluginName != fluid.DaemonSet {
		return set.Name == pluginName
	}
	servesFluid := r.Settings.Driver.Name == settings.FluidDriver
	return servesFluid && fluid.IsPlugin(set.Name, set.Spec.Template.Spec)
}

func isDriverOfAny(releases []installed.Release, who serviceaccount.Account) bool {
	servesAccount := func(r installed.Release) bool { return !r.NoDriver && r.DriverAccount == who }
	return slices.ContainsFunc(releases, servesAccount)
}

func (f Fleet) daemonSets() []*DaemonSet { return slices.Concat(f.Own, f.Plugins) }

// Add keeps the pod if it belongs to one of the fleet's DaemonSets.
func (f Fleet) Add(pod *corev1.Pod) {
	for _, set := range f.daemonSets() {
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
	for _, set := range f.daemonSets() {
		set.Pods = slices.DeleteFunc(set.Pods, func(pod Pod) bool { return !names.Has(pod.Node) })
	}
}

// Pods returns nodeward's pods and the CSI plugin's pods.
func (f Fleet) Pods() (pods []Pod) {
	for _, set := range f.daemonSets() {
		pods = append(pods, set.Pods...)
	}
	return pods
}

// Sidecars returns the pod with the sidecar, by the name of its node. It prefers a sidecar that is ready. For a node
// that has only the CSI plugin, it returns the plugin's pod, whose Sidecar is nil.
func (f Fleet) Sidecars() map[string]Pod {
	byNode := map[string]Pod{}
	for _, pod := range f.Pods() {
		best := byNode[pod.Node]
		replacesUnreadySidecar := pod.Sidecar != nil && !best.HasReadySidecar()
		if best.Sidecar == nil || replacesUnreadySidecar {
			byNode[pod.Node] = pod
		}
	}
	return byNode
}

// Accounts returns the service accounts that the fleet's DaemonSets and their pods run as, each once.
func (f Fleet) Accounts() []serviceaccount.Account {
	accounts := sets.New[serviceaccount.Account]()
	for _, set := range f.daemonSets() {
		accounts.Insert(serviceaccount.OfPod(set.Namespace, set.Spec.Template.Spec))
		for _, pod := range set.Pods {
			accounts.Insert(pod.Account)
		}
	}
	return slices.SortedFunc(maps.Keys(accounts), serviceaccount.Account.Compare)
}
