// Package scan decides whether a verdict passes, and presents it in one of the Formats, or as a draft of values.
package scan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Options say how to judge and show a verdict.
type Options struct {
	Gate verdict.Gate
	// FailOn is the lowest reach that fails the scan: rbac.Others or rbac.Cluster.
	FailOn rbac.Reach
	// AllowNoDaemonSets lets manifests pass that have no DaemonSet to judge.
	AllowNoDaemonSets bool
	// RequiredRelease is the name of a release whose policies must all be as the chart renders them, or "".
	RequiredRelease string
	// ValuesFile is the name of the file that the gate's entries come from, or "" if they are the releases'.
	ValuesFile string
	// ValuesHaveAgents is true if that file also lists agents.
	ValuesHaveAgents bool

	// Only is the one service account to show in detail, or nil for a summary of all.
	Only *serviceaccount.Account
	// ShowAll adds the service accounts that no DaemonSet uses to the summary.
	ShowAll bool
	// Command is how the user has run the scan, without any output flags. The suggested commands start with it.
	Command string
}

// Report is a verdict, and whether it passes.
type Report struct {
	verdict.Verdict
	snapshot snapshot.Snapshot
	advisor  fixes.Advisor
	options  Options
	// failing are the service accounts that fail the scan.
	failing []verdict.Account
	// problems are the other reasons why the scan fails, apart from unread input.
	problems []problem
}

// problem is a reason for the scan to fail that is not about one service account.
type problem struct {
	// rule is the problem's ID in SARIF.
	rule string
	text string
}

// NewReport judges the snapshot. It returns an error if options.Only is a service account that the input lacks.
func NewReport(s snapshot.Snapshot, options Options) (Report, error) {
	v, err := verdict.Judge(s, options.Gate)
	if err != nil {
		return Report{}, err
	}
	r := Report{Verdict: v, snapshot: s, advisor: fixes.NewAdvisor(s, v), options: options}
	if who := options.Only; who != nil {
		account, isFound := v.Find(*who)
		if !isFound {
			return r, fmt.Errorf("no workload or RBAC binding mentions the service account %s. "+
				"Run `%s --all` to list the service accounts", console.Printable(who.String()), options.Command)
		}
		r.Accounts = []verdict.Account{account}
	} else {
		r.problems = r.nothingJudged()
	}
	r.problems = append(r.problems, r.changedPolicies()...)
	r.Notes = append(r.valuesFileNote(), r.Notes...)
	for _, a := range r.Accounts {
		if !a.Passes(options.FailOn) {
			r.failing = append(r.failing, a)
		}
	}
	return r, nil
}

// nothingJudged finds the pipeline that has passed the wrong files. It does not apply to a cluster, where the scan
// sees everything that there is.
func (r Report) nothingJudged() []problem {
	isAgent := func(a verdict.Account) bool {
		isOwn := func(release installed.Release) bool { return release.OwnAccount() == a.Account }
		return a.HasDaemonSet() && !slices.ContainsFunc(r.snapshot.Releases, isOwn)
	}
	if r.snapshot.Live || r.options.AllowNoDaemonSets || len(r.Unread) > 0 || slices.ContainsFunc(r.Accounts, isAgent) {
		return nil
	}
	return []problem{{"nothing-judged", "The input has no DaemonSet, apart from any of nodeward's own, so the scan has " +
		"judged nothing. Pass your agents' manifests too. If you scan many charts one at a time, add " +
		"--allow-no-daemonsets."}}
}

func (r Report) changedPolicies() (problems []problem) {
	const rule = "changed-policy"
	name := r.options.RequiredRelease
	if name == "" {
		return nil
	}
	i := slices.IndexFunc(r.snapshot.Releases, func(release installed.Release) bool { return release.IsNamed(name) })
	if i < 0 {
		return []problem{{rule, "The admission policy of the release " + name + " is missing, or has lost the " +
			"chart's label or annotation. Upgrade the release to restore it."}}
	}
	for _, p := range r.snapshot.Releases[i].Policies() {
		if faults := p.Faults(); len(faults) > 0 {
			problems = append(problems, problem{rule, fmt.Sprintf("The policy %s differs from what the chart renders: "+
				"%s. Run `nodeward check` to see how to restore it.", p.Name, strings.Join(faults, "; "))})
		} else if p.IsOtherVersion {
			problems = append(problems, problem{rule, "The rules of the policy " + p.Name + " could not be verified, " +
				"because they come from another version of the chart than this command. Use the same version of both."})
		}
	}
	return problems
}

// valuesFileNote keeps the user from believing that a file can stand in for an installed policy.
func (r Report) valuesFileNote() []string {
	if !r.options.ValuesHaveAgents {
		return nil
	}
	note := "Only `accepted` was taken from " + r.options.ValuesFile + ". The file's agents were not counted as " +
		"enforced. "
	if r.snapshot.Live {
		return []string{note + "Only the policies that are installed in the cluster count."}
	}
	return []string{note + "To count them, render nodeward's chart with the file, and pass the result with -f too."}
}

// OK reports whether the scan passes.
func (r Report) OK() bool { return r.Err() == nil }

// Err says why the scan has failed, or is nil.
func (r Report) Err() error {
	switch {
	case len(r.Unread) > 0:
		return r.unreadErr()
	case len(r.problems) > 0:
		return errors.New("the scan failed. " + console.Printable(r.problems[0].text))
	case len(r.failing) > 0:
		return fmt.Errorf("the scan failed for %s", console.Count(len(r.failing), "service account"))
	}
	return nil
}

func (r Report) unreadErr() error {
	return errors.New("the scan failed, because a part of the input could not be read: " +
		console.Printable(r.Unread[0].String()))
}
