// Package installed finds the releases of nodeward's chart by their admission policies. It compares those policies with
// the chart, because a policy that has been edited may no longer restrict the service accounts that it lists.
package installed

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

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
	Mode, Namespace, StateDir                string
	ConfineKubelets, HoldsKubelets, NoDriver bool
	// ReleaseName is empty in the records of charts before 0.3.0.
	ReleaseName string
	// TopChart is true unless the chart is a subchart. ValuesKey is then the key of its values in the top chart's.
	TopChart      bool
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

// Unlisted is the chart's `unlisted`, with usernames.
type Unlisted struct {
	Action string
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

	metadata metav1.ObjectMeta
}

// Objects are a cluster's policies and bindings.
type Objects struct {
	Policies []admissionv1.ValidatingAdmissionPolicy
	Bindings []admissionv1.ValidatingAdmissionPolicyBinding
}

// Releases returns the releases that the policies belong to, sorted by policy name. It compares each with the chart
// that is built into this command.
func (o Objects) Releases(own chart.Chart) (releases []Release) {
	for _, p := range o.Policies {
		r := Release{metadata: p.ObjectMeta}
		record := []byte(p.Annotations["nodeward.io/installation"])
		if p.Labels[SystemLabel] != "true" || json.Unmarshal(record, &r.Installation) != nil {
			continue // Only the enforcing policy has that annotation.
		}
		// Argo CD can overwrite the label with the name of its Application, so that comes last.
		r.Name = cmp.Or(r.ReleaseName, p.Annotations["meta.helm.sh/release-name"], p.Labels[instanceLabel], p.Name)
		compare := func(want chart.Policy, objects map[string]chart.Resources) *Policy {
			return o.compare(p.Name+want.Suffix, expected{want, objects}, own.AppVersion)
		}
		r.Enforcing = compare(own.Enforcing.For(r.usernames(Enforce), r.exempt(Enforce)), nil)
		if audited := r.usernames(Audit); len(audited) > 0 || r.Unlisted.Action == Audit {
			r.Auditing = compare(own.Auditing.For(audited, r.exempt(Audit)), nil)
		}
		if r.ConfineKubelets || r.HoldsKubelets {
			r.Kubelets = compare(own.Kubelets, nil)
		}
		r.ForObjects = map[string]*Policy{}
		for action, want := range map[string]chart.Policy{Enforce: own.Objects, Audit: own.ObjectsAuditing} {
			objects := r.Objects[action]
			// A bound policy counts even if the values list nothing for it, since a rollback can leave it behind.
			if len(objects) > 0 || (expected{Policy: want}).isBound(p.Name+want.Suffix, o.Bindings) {
				r.ForObjects[action] = compare(want.For(slices.Sorted(maps.Keys(objects)), nil), objects)
			}
		}
		if pods := podEntries(r.Objects[Enforce]); o.hasPodDeletionPolicy(p.Name, own, len(pods) > 0) {
			r.PodDeletion = compare(own.PodDeletion.For(slices.Sorted(maps.Keys(pods)), nil), pods)
		}
		releases = append(releases, r)
	}
	slices.SortFunc(releases, func(a, b Release) int { return cmp.Compare(a.metadata.Name, b.metadata.Name) })
	return releases
}

// podEntries takes entries by username, and keeps those for pods, as the template nodeward.podEntries does.
func podEntries(all map[string]chart.Resources) map[string]chart.Resources {
	pods := map[string]chart.Resources{}
	for username, resources := range all {
		if limits, found := resources["pods"]; found {
			pods[username] = chart.Resources{"pods": limits}
		}
	}
	return pods
}

// hasPodDeletionPolicy reports whether the release needs that policy, or has one that is bound. It needs none if the
// binding of its objects policy excludes nothing, as in the chart 0.2.0.
func (o Objects) hasPodDeletionPolicy(policyName string, own chart.Chart, restrictsPods bool) bool {
	excludingNothing := expected{Policy: own.Objects}
	excludingNothing.BindingMatch = admissionv1.MatchResources{}
	if restrictsPods && !excludingNothing.isBound(policyName+own.Objects.Suffix, o.Bindings) {
		return true
	}
	return expected{Policy: own.PodDeletion}.isBound(policyName+own.PodDeletion.Suffix, o.Bindings)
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

// IsNamed reports whether installing the chart under this release name would replace the release's policy.
// That also finds a release of 0.2.0 whose label has been overwritten, because the chart derives the policy's
// name from the release's.
func (r Release) IsNamed(name string) bool {
	if strings.Contains(name, "nodeward") {
		return name == r.Name || name == r.metadata.Name
	}
	return name == r.Name || name+"-nodeward" == r.metadata.Name
}

func (r Release) usernames(action string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Actions)), func(username string) bool {
		return r.Actions[username] != action
	})
}

// exempt returns the usernames that `unlisted` does not apply to. It returns nil if `unlisted` has another action.
func (r Release) exempt(action string) []string {
	if r.Unlisted.Action != action {
		return nil
	}
	return sets.List(sets.KeySet(r.Actions).Insert(r.Unlisted.Except...))
}

// Action returns Enforce, Audit, or "" for a service account that the release does not list.
func (r Release) Action(who serviceaccount.Account) string { return r.Actions[who.Username()] }

// ActionOnPods is Action for the token of a pod on a node, which `unlisted` may restrict too.
func (r Release) ActionOnPods(who serviceaccount.Account) string {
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
func (r Release) Values() string { return r.metadata.Annotations["nodeward.io/values"] }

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
