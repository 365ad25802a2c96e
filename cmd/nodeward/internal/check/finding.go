package check

import (
	"errors"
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

// Finding is one thing that a check found. Users' scripts depend on the JSON keys, so some differ from the field names.
type Finding struct {
	// Check is the name of the check. A check's function leaves it empty, and the report fills it in.
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Fix says what to do about a warning or a failure.
	Fix string `json:"cure,omitempty"`
	// Release is the name of the Helm release that the finding is about, if any. The report fills it in.
	Release string `json:"release,omitempty"`
	// Skipped is true if the finding says that a part of the check was skipped.
	Skipped bool `json:"leftOut,omitempty"`

	// shortMessage is Message with a long list of names truncated, for the text output.
	shortMessage string
}

func (f Finding) isFailure() bool { return f.Status == Fail }

func (f Finding) isProblem() bool { return f.Status == Fail || f.Status == Warn }

// newFinding builds a finding. If there are names, they complete the message's last sentence.
func newFinding(status Status, message, fix string, names ...string) Finding {
	f := Finding{Status: status, Message: message, Fix: fix, shortMessage: message}
	if len(names) > 0 {
		f.Message += console.All(names) + "."
		f.shortMessage += console.Some(names) + "."
	}
	return f
}

func pass(message string, names ...string) Finding { return newFinding(Pass, message, "", names...) }

func warn(message, fix string, names ...string) Finding {
	return newFinding(Warn, message, fix, names...)
}

func fail(message, fix string, names ...string) Finding {
	return newFinding(Fail, message, fix, names...)
}

// info builds a finding that has no fix. The advice ends the message, and says what to do or that nothing is needed.
func info(message, advice string, names ...string) Finding {
	f := newFinding(Info, message, "", names...)
	f.Message = strings.TrimSpace(f.Message + " " + advice)
	f.shortMessage = strings.TrimSpace(f.shortMessage + " " + advice)
	return f
}

// passUnlessProblems puts the passing finding before the others, unless one of them is a failure or a warning.
func passUnlessProblems(findings []Finding, passed Finding) []Finding {
	if slices.ContainsFunc(findings, Finding.isProblem) {
		return findings
	}
	return append([]Finding{passed}, findings...)
}

const nothingNeeded = "Nothing is needed."

// setValues returns a sentence that asks for these values of the chart, each given as NAME=VALUE.
func setValues(values ...string) string {
	return "Set " + strings.Join(values, " and ") + " in nodeward's Helm values."
}

// endWithError completes a sentence with the text of an error.
func endWithError(start string, err error) string {
	return start + ": " + strings.TrimSuffix(err.Error(), ".") + "."
}

// skipped warns that a part of a check was not made. The task is the words that follow "This check could not".
func skipped(task string, why error, fix string) Finding {
	f := warn(endWithError("This check could not "+task, why), fix)
	f.Skipped = true
	return f
}

// couldNot reports the task as skipped if the user's access or the state of the cluster explains the error. Any other
// error is a failure.
func couldNot(task string, err error) Finding {
	switch {
	case errors.Is(err, cluster.ErrNotImpersonated):
		return skipped(task, err, "Use a kubeconfig that reaches the API server directly.")
	case errors.Is(err, snapshot.ErrNoRBAC):
		return skipped(task, err, "Review the service accounts' permissions in that authorizer.")
	case errors.Is(err, errRefusedByOther):
		return skipped(task, err,
			"Make that policy or webhook allow dry-run requests with the field manager "+checkManager+".")
	case errors.Is(err, errCannotImpersonateGroup):
		return skipped(task, err, "Run this command as a user who may impersonate the group "+mastersGroup+
			", or who is in a group that may patch Nodes.")
	case errors.Is(err, errNoNode):
		return skipped(task, err, "Run this command again once a Linux Node has joined the cluster.")
	case apierrors.IsForbidden(err):
		return skipped(task, err, "Run this command as a cluster administrator.")
	}
	return unreadable(err)
}

func couldNotFinish(err error) Finding { return couldNot("finish", err) }

// unreadable is the failure for an error that keeps a check from reading what it needs.
func unreadable(err error) Finding {
	return fail(endWithError("This check could not get what it needs from the cluster", err),
		"Make sure that your kubeconfig reaches the cluster. Run this command as a cluster administrator, or with "+
			"the role in extras/reader.yaml, a file that `nodeward chart` writes.")
}
