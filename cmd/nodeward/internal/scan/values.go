package scan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Draft adds to one release's values.
type Draft struct {
	*chart.Values
	// Notes are for the user, and no part of the file.
	Notes []string

	snapshot snapshot.Snapshot
	verdict  verdict.Verdict
	// release is empty before a first install, and inForce is nil unless that has recorded its values.
	release installed.Release
	inForce *chart.Values
}

// NewDraft starts from the file or, if that is nil, from the release's values in force. It puts in audit every
// DaemonSet that the policies could hold and do not, and all unlisted accounts. It takes nothing out of enforce.
func NewDraft(s snapshot.Snapshot, v verdict.Verdict, release installed.Release, file *chart.Values) (d Draft, err error) {
	d = Draft{Values: file, Notes: slices.Clone(v.Notes), snapshot: s, verdict: v, release: release}
	if recorded := release.Values(); recorded != "" {
		if d.inForce, err = s.Chart.RecordedValues(recorded); err != nil {
			return d, err
		}
	}
	switch {
	case file != nil:
	case d.inForce != nil:
		d.Values = d.inForce
	case release.Name != "":
		return d, d.unrecorded("its values")
	default:
		d.Values = s.Chart.NewValues()
	}
	isFirst := release.Name == "" && d.IsEmpty()
	if isFirst && s.Live {
		d.Set(chart.Flag(false), "driver", "enabled")
		d.Comment([]string{"No sidecar runs until you turn this on, for Fluid or another driver."}, "driver")
	} else if isFirst {
		d.Notes = append(d.Notes, "Unless nodeward is to serve Fluid or another driver, also set driver.enabled=false.")
	}
	if err := d.keepInForce(); err != nil {
		return d, err
	}
	enabled := d.Given.Driver.Enabled
	hasDriver := !isFirst && (enabled == nil || *enabled)
	for _, a := range v.Accounts {
		switch _, entry := d.Agent(a.Account); {
		case !a.DaemonSet || entry != nil || a.Named || !needsEntry(s, a):
		case hasDriver && (a.Fluid && release.Name == "" || a.Account == d.Given.Driver.ServiceAccount):
		case a.Fluid && !hasDriver && !isFirst && file != nil:
			d.Notes = append(d.Notes, "Fluid's plugin, "+a.String()+", patches Nodes itself, and the file turns the driver off: turn that on, with mode policyOnly.")
		case a.Fluid && !hasDriver && a.Nodes != verdict.Confined:
			d.addDriver(a.Account)
			hasDriver = true
		default:
			d.addAgent(a)
		}
	}
	return d, d.addUnlisted()
}

// keepInForce gives the file the agents that it lacks, and names what else it would let go.
func (d *Draft) keepInForce() error {
	for _, who := range d.release.Agents() {
		_, entry := d.Agent(who)
		// The file has that key for another account if the agent's has been renamed.
		isRenamed := d.Given.Agents[d.release.Entries[who.Username()].Name] != nil && !d.verdict.Of(who).DaemonSet
		switch {
		case entry != nil && entry.Action != installed.Enforce && d.release.Action(who) == installed.Enforce:
			d.Notes = append(d.Notes, who.String()+" is enforced now, and the file would put it in audit.")
		case entry != nil || isRenamed:
		case d.inForce == nil:
			return d.unrecorded("the entry of " + who.String() + ", which the file lacks")
		default:
			d.CopyAgent(d.inForce, who)
			d.Notes = append(d.Notes, who.String()+" was missing from the file, and has been given the entry that is in force.")
		}
	}
	if driver := d.Given.Driver; d.release.Name != "" && !d.release.NoDriver && d.release.Action(d.release.DriverAccount) == installed.Enforce &&
		(driver.Enabled != nil && !*driver.Enabled || driver.Action == installed.Audit) {
		d.Notes = append(d.Notes, "The driver is enforced now, and the file would let it go.")
	}
	if d.release.Unlisted.Action == installed.Enforce && d.Given.Unlisted.Action == installed.Audit {
		d.Notes = append(d.Notes, "`unlisted` is enforced now, and the file would put it in audit.")
	}
	return nil
}

func (d *Draft) unrecorded(what string) error {
	return fmt.Errorf("release %s has not recorded %s: pass --values with what `helm get values %[1]s --namespace %[3]s` prints", d.release.Name, what, d.release.Namespace)
}

// addDriver is for a Fluid that patches Nodes with its own account.
func (d *Draft) addDriver(who cluster.Account) {
	d.Set(chart.Text(installed.PolicyOnlyMode), "mode")
	d.Set(chart.Flag(true), "driver", "enabled")
	d.Set(chart.Text(installed.Audit), "driver", "action")
	d.Set(chart.Text(who.Namespace), "driver", "serviceAccount", "namespace")
	d.Set(chart.Text(who.Name), "driver", "serviceAccount", "name")
	d.Comment([]string{"Fluid's plugin patches Nodes itself."}, "driver")
}

// addAgent takes a DaemonSet's account that the values do not name.
func (d *Draft) addAgent(a verdict.Account) {
	var comments []string
	for _, note := range a.Notes {
		comments = append(comments, "Note: "+note+".")
	}
	switch {
	case a.Nodes == verdict.Confined:
		d.Notes = append(d.Notes, a.String()+" is held by `unlisted`, and the profile "+a.Profile+" fits it: add it to agents, with the action enforce.")
	// Under own-node, an ordinary key would pass without a warning.
	case a.Profile == "" || a.Profile == chart.OwnNode:
		d.AddAgent("", a.Account, nil, append(comments, "No profile fits, so each key that it writes warns. Let `nodeward learn` allow them before you enforce."))
	default:
		d.AddAgent("", a.Account, &a.Profile, comments)
	}
}

func (d *Draft) addUnlisted() error {
	switch {
	case d.Given.Unlisted.Action != "":
	case d.release.Unlisted.Action != "" && d.inForce == nil:
		return d.unrecorded("its unlisted, which the file lacks")
	case d.release.Unlisted.Action != "":
		d.Copy(d.inForce, "unlisted")
	default:
		d.Set(chart.Text(installed.Audit), "unlisted", "action")
		d.Comment([]string{"Every other pod's token, on Nodes only. The exceptions may go on writing any Node."}, "unlisted")
		d.Append(d.exceptions(), nil, "unlisted", "except")
		for _, a := range d.verdict.Accounts {
			if a.DaemonSet && slices.ContainsFunc(a.Rights, func(r verdict.Right) bool { return r.Cause == rbac.KubeletAPI }) {
				d.Notes = append(d.Notes, a.String()+" may use nodes/proxy, which enforce denies through the API server, also under `unlisted`.")
			}
		}
	}
	return nil
}

// needsEntry reports whether naming the account would confine more than the releases do, or let a known agent work.
func needsEntry(s snapshot.Snapshot, a verdict.Account) bool {
	switch a.Nodes {
	case verdict.None:
		return a.Reach != rbac.Node && len(s.Chart.Profiles.Named(a.Profile).Objects.Resources) > 0
	case verdict.Confined:
		return a.Profile != "" && a.Profile != chart.OwnNode
	}
	return true
}

// exceptions returns the accounts that `unlisted` would break: those of no DaemonSet that may write Nodes or use their proxy.
// One with no workload counts, since an operator may start that later, unless only Kubernetes' own bindings give it the right.
// So do the accounts of other releases. Those that the file excepts already are left out.
func (d *Draft) exceptions() (names []string) {
	for _, a := range d.verdict.Accounts {
		if !a.DaemonSet && !a.Named && !d.Excepts(a.Account) && slices.ContainsFunc(a.Rights, func(r verdict.Right) bool {
			builtIn := len(a.Workloads) == 0 && strings.HasPrefix(r.Binding, "ClusterRoleBinding system:")
			return (r.Cause == rbac.NodeWrites || r.Cause == rbac.KubeletAPI) && !builtIn
		}) {
			names = append(names, a.String())
		}
	}
	for _, other := range d.snapshot.Releases {
		for _, who := range other.Accounts() {
			if d.release.Action(who) == "" && !d.Excepts(who) {
				names = append(names, who.String())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
