// Package installed finds the chart's releases by their policies, and says whom those really confine.
package installed

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/internal/settings"
)

// The labels of the chart's objects.
const (
	SystemLabel   = "nodeward.io/system"
	InstanceLabel = "app.kubernetes.io/instance"
	versionLabel  = "app.kubernetes.io/version"
)

// The chart's modes.
const (
	DaemonSetMode  = "daemonset"
	SidecarMode    = "sidecar"
	PolicyOnlyMode = "policyOnly"
)

// The actions of an account.
const (
	Enforce = "enforce"
	Audit   = "audit"
)

// Installation is what the chart notes on its enforcing policy.
type Installation struct {
	Mode, Namespace, StateDir                string
	ConfineKubelets, HoldsKubelets, NoDriver bool
	// TopChart is set unless the chart is another's subchart.
	TopChart      bool
	DriverAccount cluster.Account
	// Actions holds each account's, by username.
	Actions  map[string]string
	Settings settings.Settings
}

// Release is one installation of the chart.
type Release struct {
	Installation
	// Name is the release's.
	Name string
	// Enforcing, Auditing and Kubelets are its policies. The last two are nil unless the values ask for them.
	Enforcing, Auditing, Kubelets *Policy

	metadata metav1.ObjectMeta
}

// Objects are a cluster's policies and bindings.
type Objects struct {
	Policies []admissionv1.ValidatingAdmissionPolicy
	Bindings []admissionv1.ValidatingAdmissionPolicyBinding
}

// Read returns a cluster's releases.
func Read(ctx context.Context, c cluster.Client) ([]Release, error) {
	const api = "/apis/admissionregistration.k8s.io/v1/"
	var o Objects
	if err := cluster.Each(ctx, c, api+"validatingadmissionpolicies", metav1.ListOptions{LabelSelector: SystemLabel + "=true"},
		func(p *admissionv1.ValidatingAdmissionPolicy) { o.Policies = append(o.Policies, *p) }); err != nil {
		return nil, err
	}
	if err := cluster.Each(ctx, c, api+"validatingadmissionpolicybindings", metav1.ListOptions{},
		func(b *admissionv1.ValidatingAdmissionPolicyBinding) { o.Bindings = append(o.Bindings, *b) }); err != nil {
		return nil, err
	}
	return o.Releases()
}

// Releases returns those that the objects belong to, each compared with this command's chart.
func (o Objects) Releases() (releases []Release, err error) {
	own, err := chart.Load()
	if err != nil {
		return nil, err
	}
	for _, p := range o.Policies {
		r := Release{Name: p.Labels[InstanceLabel], metadata: p.ObjectMeta}
		if json.Unmarshal([]byte(p.Annotations["nodeward.io/installation"]), &r.Installation) != nil {
			continue // Only the enforcing policy has that note.
		}
		r.Enforcing = o.compare(p.Name, confining(own.Enforcing, r.usernames(Enforce), admissionv1.Fail, admissionv1.Deny), own.AppVersion)
		if audited := r.usernames(Audit); len(audited) > 0 {
			r.Auditing = o.compare(p.Name+"-audit", confining(own.Auditing, audited, admissionv1.Ignore, admissionv1.Audit), own.AppVersion)
		}
		if r.ConfineKubelets || r.HoldsKubelets {
			r.Kubelets = o.compare(p.Name+"-kubelets", forKubelets(own.Kubelets), own.AppVersion)
		}
		releases = append(releases, r)
	}
	return releases, nil
}

func (r Release) usernames(action string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Actions)), func(username string) bool { return r.Actions[username] != action })
}

// Action returns Enforce, Audit, or "" for an account that the release does not name.
func (r Release) Action(who cluster.Account) string { return r.Actions[who.Username()] }

// OwnAccount is that of nodeward's DaemonSet. The policy confines it in every mode.
func (r Release) OwnAccount() cluster.Account {
	return cluster.Account{Namespace: r.Namespace, Name: r.Settings.PolicyName}
}

// ServingAccount is the one that writes the driver's labels.
func (r Release) ServingAccount() cluster.Account {
	if r.Mode == DaemonSetMode {
		return r.OwnAccount()
	}
	return r.DriverAccount
}

// Agents returns the accounts of the chart's `agents`.
func (r Release) Agents() (agents []cluster.Account) {
	for _, username := range slices.Sorted(maps.Keys(r.Actions)) {
		if who, _ := cluster.ParseUsername(username); who != r.OwnAccount() && (r.NoDriver || who != r.DriverAccount) {
			agents = append(agents, who)
		}
	}
	return agents
}

// Stays reports whether Helm leaves the enforcing policy on uninstall.
func (r Release) Stays() bool { return r.metadata.Annotations["helm.sh/resource-policy"] == "keep" }

// Version is the appVersion of the chart that was installed.
func (r Release) Version() string {
	return cmp.Or(r.metadata.Labels[versionLabel], "unknown")
}

// Reads reports whether the release's rules depend on a Node label.
func (r Release) Reads(label string) bool {
	return r.Settings.Driver.Labels.Owns(label) || slices.ContainsFunc(r.Settings.Restrictions.Pools, func(p settings.Pool) bool {
		_, selects := p.NodeSelector[label]
		return selects
	})
}
