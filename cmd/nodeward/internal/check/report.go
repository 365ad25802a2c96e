package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

// Status says how serious a finding is. Only Fail makes the command fail.
type Status string

// The statuses.
const (
	Pass Status = "pass"
	Info Status = "info"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Finding is one thing that a check found. Message says what it is, and Cure says how to fix it.
type Finding struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Cure    string `json:"cure,omitempty"`
	// Release is the name of the Helm release that the finding is about, if any.
	Release string `json:"release,omitempty"`
	// LeftOut is true if the finding says that a part of the check was skipped.
	LeftOut bool `json:"leftOut,omitempty"`

	// short is Message with a long list of names truncated, for the text output.
	short string
}

// Report is the outcome of a run.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
	// Summary gives the result. After a pass, it also says what the checks covered.
	Summary string `json:"summary"`

	// coverage is that last part of Summary.
	coverage string
}

// add records a check's result, and reports whether no check has failed so far.
func (r *Report) add(check, release string, findings []Finding, err error) bool {
	if err != nil {
		findings = append(findings, couldNot("finish", err))
	}
	for _, f := range findings {
		f.Check = check
		f.Release = release
		r.Findings = append(r.Findings, f)
		r.OK = r.OK && f.Status != Fail
	}
	return r.OK
}

// outcome returns the result in one word, and a sentence that counts the findings.
func (r Report) outcome() (word, counts string) {
	byStatus := map[Status]int{}
	for _, f := range r.Findings {
		byStatus[f.Status]++
	}
	counts = fmt.Sprintf("The checks found %s and %s.",
		console.Count(byStatus[Fail], "failure"), console.Count(byStatus[Warn], "warning"))
	if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.LeftOut }) {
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

// pass, info, warn and fail build a finding. If there are names, they complete the message's last sentence.
func pass(message string, names ...string) Finding      { return finding(Pass, message, "", names) }
func warn(message, fix string, names ...string) Finding { return finding(Warn, message, fix, names) }
func fail(message, fix string, names ...string) Finding { return finding(Fail, message, fix, names) }

// info has no fix. Its advice ends the message, and either says what to do or that nothing is needed.
func info(message, advice string, names ...string) Finding {
	f := finding(Info, message, "", names)
	f.Message = strings.TrimSpace(f.Message + " " + advice)
	f.short = strings.TrimSpace(f.short + " " + advice)
	return f
}

func finding(status Status, message, fix string, names []string) Finding {
	f := Finding{Status: status, Message: message, Cure: fix, short: message}
	if len(names) > 0 {
		f.Message += console.All(names) + "."
		f.short += console.Some(names) + "."
	}
	return f
}

const nothingNeeded = "Nothing is needed."

// setValues returns a sentence that asks for these values of the chart, each given as NAME=VALUE.
func setValues(values ...string) string {
	return "Set " + strings.Join(values, " and ") + " in nodeward's Helm values."
}

// quote ends a sentence with the text of an error.
func quote(start string, err error) string {
	return start + ": " + strings.TrimSuffix(err.Error(), ".") + "."
}

// skipped warns that a part of a check was not made. The task is what follows "could not".
func skipped(task string, why error, fix string) Finding {
	f := warn(quote("This check could not "+task, why), fix)
	f.LeftOut = true
	return f
}

// couldNot is a warning if the user's access or the state of the cluster explains the error. Otherwise it is a failure.
func couldNot(task string, err error) Finding {
	switch {
	case errors.Is(err, cluster.ErrNotImpersonated):
		return skipped(task, err, "Use a kubeconfig that reaches the API server directly.")
	case errors.Is(err, snapshot.ErrNoRBAC):
		return skipped(task, err, "Review the service accounts' permissions in that authorizer.")
	case errors.Is(err, errAnsweredFirst):
		return skipped(task, err,
			"Make that policy or webhook allow dry-run requests with the field manager "+checkManager+".")
	case errors.Is(err, errNoMasters):
		return skipped(task, err, "Run this command as a user who may impersonate the group "+masters+
			", or who is in a group that may patch Nodes.")
	case errors.Is(err, errNoNode):
		return skipped(task, err, "Run this command again once a Linux Node has joined the cluster.")
	case apierrors.IsForbidden(err):
		return skipped(task, err, "Run this command as a cluster administrator.")
	}
	return unreadable(err)
}

// unreadable is the failure for an error that leaves a check with nothing to go on.
func unreadable(err error) Finding {
	return fail(quote("This check could not get what it needs from the cluster", err),
		"Make sure that your kubeconfig reaches the cluster. Run this command as a cluster administrator, or with "+
			"the role in extras/reader.yaml, a file that `nodeward chart` writes.")
}

// orPass puts the passing finding before the others, unless one of them is a failure or a warning.
func orPass(findings []Finding, passed Finding) []Finding {
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Fail || f.Status == Warn }) {
		return findings
	}
	return append([]Finding{passed}, findings...)
}
