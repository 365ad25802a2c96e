package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Report is the outcome of a run.
type Report struct {
	// OK is true if no finding is a failure.
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
	// Summary gives the result. After a pass, it also says what the checks covered.
	Summary string `json:"summary"`

	// coverage is the part of Summary that says what the checks covered.
	coverage string
	// clusterFlags are those of the options, for the note at the end of the text output.
	clusterFlags ClusterFlags
}

// add records a finding of the named check about the named release.
func (r *Report) add(check, release string, f Finding) {
	f.Check = check
	f.Release = release
	r.Findings = append(r.Findings, f)
	if f.isFailure() {
		r.OK = false
	}
}

// outcome returns the result in one word, and a sentence that counts the findings.
func (r Report) outcome() (word, counts string) {
	byStatus := map[Status]int{}
	for _, f := range r.Findings {
		byStatus[f.Status]++
	}
	counts = fmt.Sprintf("The checks found %s and %s.",
		console.Count(byStatus[Fail], "failure"), console.Count(byStatus[Warn], "warning"))
	if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Skipped }) {
		counts += " Some parts were skipped."
	}
	if r.OK {
		return "Passed.", counts
	}
	return "Failed.", counts
}

// withSummary returns the finished report.
func (r Report) withSummary() Report {
	word, counts := r.outcome()
	r.Summary = strings.TrimSpace(word + " " + counts + " " + r.coverage)
	return r
}

// describeCoverage says what a pass has shown and what it has not, so that nobody takes it to mean "safe".
func describeCoverage(stage Stage, judged verdict.Verdict) string {
	var text string
	switch stage {
	case Installed:
		text = "These checks cover nodeward's policies, the service accounts in enforce mode, and any CSI driver."
	case PolicyOnly:
		text = "These checks cover nodeward's policies and the agents in enforce mode, but not the CSI driver's pods."
	case PreInstall:
		text = "These checks cover what an install needs."
	case PreUninstall:
		text = "These checks cover what an uninstall would break or leave unrestricted."
	}
	beyondNode := 0
	for _, a := range judged.Accounts {
		if a.HasDaemonSet() && a.Reach != rbac.Node {
			beyondNode++
		}
	}
	if beyondNode > 0 {
		text += " Although they passed, " + console.Count(beyondNode, "DaemonSet service account") +
			" may be able to act beyond one node. For details, run: `nodeward scan`"
	}
	return text
}
