// Package installed finds the releases of nodeward's chart by their admission policies. It compares those policies with
// the chart, because a policy that has been edited may no longer restrict the service accounts that it lists.
package installed

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/accepted"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/internal/settings"
)

// The labels of the chart's objects.
const (
	SystemLabel   = "nodeward.io/system"
	instanceLabel = "app.kubernetes.io/instance"
	versionLabel  = "app.kubernetes.io/version"
)

// The annotations of the chart's policies.
const (
	installationAnnotation = "nodeward.io/installation"
	checksumAnnotation     = "nodeward.io/checksum"
	valuesAnnotation       = "nodeward.io/values"
)

// The annotations that Helm adds to the objects of a release.
const (
	helmNameAnnotation      = "meta.helm.sh/release-name"
	helmNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// The chart's modes.
const (
	DaemonSetMode  = "daemonset"
	SidecarMode    = "sidecar"
	PolicyOnlyMode = "policyOnly"
)

// What the policies do with a service account's forbidden requests: deny them, or only record them.
const (
	Enforce = "enforce"
	Audit   = "audit"
)

// Installation is the record of its resolved values that the chart keeps in an annotation of its enforcing policy.
type Installation struct {
	Mode      string
	Namespace string
	StateDir  string
	// NoDriver is true if the release serves no CSI driver, and only restricts agents.
	NoDriver bool
	// ConfineKubelets is the value restrictions.confineKubelets.
	ConfineKubelets bool
	// HasKubeletPolicy is true if any value asks for the policy for kubelets. The chart 0.1.0 did not record it.
	HasKubeletPolicy bool `json:"holdsKubelets"`
	// ReleaseName is empty in the records of charts before 0.3.0.
	ReleaseName string
	// TopChart is false if the chart is installed as a subchart.
	TopChart bool
	// ValuesKey is the key of a subchart's values within those of the top chart.
	ValuesKey     string
	AuditOnly     bool
	DriverAccount serviceaccount.Account
	// Actions contains each listed service account's action, by username.
	Actions map[string]string
	// Entries contains each agent's entry, by username.
	Entries map[string]Entry
	// Objects contains the agents' `objects` entries, by action and then by username.
	Objects  map[string]map[string]chart.Resources
	Unlisted Unlisted
	Accepted []accepted.Entry
	Settings settings.Settings
}

// Entry is an agent's key in the chart's values, and its profile.
type Entry struct{ Name, Profile string }

// Unlisted is the chart's value `unlisted`, which restricts the service accounts that no other value lists.
type Unlisted struct {
	// Action is Enforce, Audit, or "" if such service accounts are not restricted.
	Action string
	// Except contains the usernames of the service accounts that are exempt.
	Except []string
}

// Release is one installation of the chart.
type Release struct {
	Installation
	// Name is the name of the Helm release.
	Name string
	// Enforcing, Auditing and Kubelets are the policies for Nodes. The last two are nil unless the values ask for them.
	Enforcing, Auditing, Kubelets *Policy
	// ForObjects contains the policies for objects other than Nodes, by action.
	ForObjects map[string]*Policy
	// PodDeletion is the policy that judges the deletion of pods in place of ForObjects[Enforce], if there is one.
	PodDeletion *Policy

	// metadata is that of the enforcing policy.
	metadata metav1.ObjectMeta
}

// ObjectPolicies returns the policies that apply a service account's `objects` entries with this action.
func (r Release) ObjectPolicies(action string, resources chart.Resources) []*Policy {
	policies := []*Policy{r.ForObjects[action]}
	if _, hasPods := resources["pods"]; hasPods && action == Enforce && r.PodDeletion != nil {
		policies = append(policies, r.PodDeletion)
	}
	return policies
}

// Policies returns all the policies that the release should have, and any that it has left behind.
func (r Release) Policies() []*Policy {
	all := []*Policy{r.Enforcing, r.Auditing, r.Kubelets, r.ForObjects[Enforce], r.ForObjects[Audit], r.PodDeletion}
	return slices.DeleteFunc(all, func(p *Policy) bool { return p == nil })
}

// Exists is false for the zero value, which stands for a release that is not installed yet.
func (r Release) Exists() bool { return r.Name != "" }

// IsNamed reports whether installing the chart under this release name would replace the release's policy. Comparing
// the policy's name also finds a release of 0.2.0 whose label has been overwritten.
func (r Release) IsNamed(name string) bool {
	return name == r.Name || policyNameOf(name) == r.metadata.Name
}

// policyNameOf derives the enforcing policy's name from a release's name, as the chart does.
func policyNameOf(release string) string {
	if strings.Contains(release, "nodeward") {
		return release
	}
	return release + "-nodeward"
}

// Owns reports whether the DaemonSet belongs to the release. It ignores the namespace, which Kustomize can change.
func (r Release) Owns(set appsv1.DaemonSet) bool {
	return set.Labels[SystemLabel] == "true" && set.Name == r.metadata.Name
}

// Action returns Enforce, Audit, or "" for a service account that the release does not list.
func (r Release) Action(who serviceaccount.Account) string { return r.Actions[who.Username()] }

// ActionWithUnlisted is Action for the token of a pod on a node, which `unlisted` may restrict too.
func (r Release) ActionWithUnlisted(who serviceaccount.Account) string {
	if slices.Contains(r.Unlisted.Except, who.Username()) {
		return r.Action(who)
	}
	return cmp.Or(r.Action(who), r.Unlisted.Action)
}

// ForNodes returns the policy for Nodes that has the action, or nil.
func (r Release) ForNodes(action string) *Policy {
	return map[string]*Policy{Enforce: r.Enforcing, Audit: r.Auditing}[action]
}

// OwnAccount returns the service account of nodeward's DaemonSet. The policy restricts it in every mode.
func (r Release) OwnAccount() serviceaccount.Account {
	return serviceaccount.Account{Namespace: r.Namespace, Name: r.Settings.PolicyName}
}

// NodeBindings returns the names of the ClusterRoleBindings through which the chart grants permissions on Nodes.
func (r Release) NodeBindings() []string {
	return []string{r.Settings.PolicyName, r.Settings.PolicyName + "-transitional"}
}

// ServingAccount returns the service account that writes the driver's labels.
func (r Release) ServingAccount() serviceaccount.Account {
	if r.Mode == DaemonSetMode {
		return r.OwnAccount()
	}
	return r.DriverAccount
}

// Accounts returns the service accounts that the release lists.
func (r Release) Accounts() (accounts []serviceaccount.Account) {
	for _, username := range slices.Sorted(maps.Keys(r.Actions)) {
		who, _ := serviceaccount.FromUsername(username)
		accounts = append(accounts, who)
	}
	return accounts
}

// Agents returns the service accounts of the chart's `agents`.
func (r Release) Agents() []serviceaccount.Account {
	return slices.DeleteFunc(r.Accounts(), func(who serviceaccount.Account) bool {
		isDriver := !r.NoDriver && who == r.DriverAccount
		return isDriver || who == r.OwnAccount()
	})
}

// Stays reports whether Helm leaves the enforcing policy on uninstall.
func (r Release) Stays() bool { return r.metadata.Annotations["helm.sh/resource-policy"] == "keep" }

// Values returns the values that the chart was given, in JSON, or "" if the chart has not recorded them.
func (r Release) Values() string { return r.metadata.Annotations[valuesAnnotation] }

// Version is the appVersion of the chart that was installed.
func (r Release) Version() string {
	return cmp.Or(r.metadata.Labels[versionLabel], "unknown")
}

// Reads reports whether the release's rules depend on a Node label.
func (r Release) Reads(label string) bool {
	selectsOnLabel := func(p settings.Pool) bool {
		_, selects := p.NodeSelector[label]
		return selects
	}
	return r.Settings.Driver.Labels.Owns(label) || slices.ContainsFunc(r.Settings.Restrictions.Pools, selectsOnLabel)
}
