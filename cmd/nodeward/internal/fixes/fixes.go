// Package fixes chooses the change that gets rid of each finding, and works out what all those changes would achieve.
//
// What is known about a particular agent is in its profile. This package decides whether that knowledge applies to
// the scanned cluster, and falls back on the general advice in rbac/dangers.yaml if it does not.
package fixes

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Advice says what to do about one finding.
type Advice struct {
	// Text says what to do in whole sentences. It is never empty.
	Text string
	// Fix is the fix from the agent's profile, if there is one and it applies here. Otherwise it is nil.
	Fix *chart.Fix
}

// Advisor gives advice about the findings of one verdict.
type Advisor struct {
	snapshot snapshot.Snapshot
	verdict  verdict.Verdict
}

// NewAdvisor takes a verdict, and the snapshot that it is about.
func NewAdvisor(s snapshot.Snapshot, v verdict.Verdict) Advisor { return Advisor{s, v} }

func (ad Advisor) profileOf(a verdict.Account) chart.Profile {
	return ad.snapshot.Chart.Profiles.Named(a.Profile)
}

// For returns the advice for one of the service account's findings.
func (ad Advisor) For(a verdict.Account, f verdict.Finding) Advice {
	profile := ad.profileOf(a)
	// The verdict never joins resources that a profile treats differently, so the first stands for all.
	resource := chart.ResourceOf(f.APIGroup, f.Resources[0])
	if fix := profile.FixFor(resource); fix != nil {
		return ad.knownFix(a, f, fix)
	}
	if key, _ := profile.Limits().On(resource); key != "" && a.Objects != verdict.Enforced && !f.Danger.PastAdmission {
		return Advice{Text: fmt.Sprintf("Enforce the agent with the profile %s, which restricts its writes to %s. "+
			"`nodeward scan -o values` drafts the entry.", profile.Name, key)}
	}
	if because := profile.NeedFor(resource); because != "" && f.Danger.Name != rbac.NodeWrites {
		return Advice{Text: "There is none. " + because + " If you keep the agent, accept the risk. " +
			"`nodeward scan -o accepted` prints the entry."}
	}
	return Advice{Text: f.Danger.Fix}
}

func (ad Advisor) knownFix(a verdict.Account, f verdict.Finding, fix *chart.Fix) Advice {
	text := Describe(fix)
	if why := ad.whyTooOld(fix); why != "" {
		return Advice{Text: fmt.Sprintf("There is none for this cluster. The known fix needs Kubernetes %s on the "+
			"API server and on every node, but %s. Upgrade the cluster, or accept the risk until then.", fix.Kubernetes, why)}
	}
	switch {
	case fix.Patch != nil:
		if _, err := ad.editsFor(a, f, fix); err != nil {
			return Advice{Text: fmt.Sprintf("%s `nodeward scan -o patch` does not do that, because %s. %s", text, err, fix.Cost)}
		}
		text += " `nodeward scan -o patch` prints that as a patch."
	case fix.Objects != nil && a.IsShared():
		return Advice{Text: "First give the DaemonSet a service account of its own, because this would also restrict " +
			"the other workloads. " + text + " " + fix.Cost}
	case fix.Objects != nil:
		text += " `nodeward scan -o values` drafts the Helm values for that, in audit. " +
			"The risk ends when you enforce them."
	}
	return Advice{Text: text, Fix: fix}
}

// Describe says what the fix changes, in a sentence.
func Describe(fix *chart.Fix) string {
	resources := strings.Join(fix.Resources, " and ")
	switch {
	case len(fix.Helm) > 0:
		return "Upgrade the agent's own chart with `" + SetFlags(fix) + "`."
	case fix.Objects != nil && fix.Objects.Deny:
		return "Let nodeward's policy deny its writes to " + resources + "."
	case fix.Objects != nil:
		return "Let nodeward's policy restrict its writes to the " + resources + " of its own node."
	case len(fix.Patch.ReplaceWith) > 0:
		return "In the role, replace " + resources + " with " + strings.Join(fix.Patch.ReplaceWith, " and ") + "."
	}
	return "Remove " + resources + " from the role."
}

// Explain says what the fix changes, what it costs, and what it needs.
func Explain(fix *chart.Fix) string {
	return Describe(fix) + " Cost: " + fix.Cost + " " + Requirements(fix)
}

// SetFlags returns the fix's Helm values as flags for `helm upgrade`.
func SetFlags(fix *chart.Fix) string { return "--set " + strings.Join(fix.Helm, " --set ") }

// Requirements says what the fix was checked against, and what it needs.
func Requirements(fix *chart.Fix) string {
	text := "The fix was checked by reading " + fix.CheckedWith + "."
	if fix.Kubernetes != "" {
		text += " It needs Kubernetes " + fix.Kubernetes + " or later on every node."
	}
	return text
}

// whyTooOld returns "" if the cluster supports the fix. Manifests do not show a version, so any fix may fit them.
func (ad Advisor) whyTooOld(fix *chart.Fix) string {
	if fix.Kubernetes == "" || !ad.snapshot.Live {
		return ""
	}
	oldest := ad.snapshot.OldestVersion
	if oldest == nil {
		return "the versions of this cluster's kubelets could not be read"
	}
	if needed, err := version.ParseGeneric(fix.Kubernetes); err != nil || oldest.LessThan(needed) {
		return "the oldest version in this cluster is " + oldest.String()
	}
	return ""
}
