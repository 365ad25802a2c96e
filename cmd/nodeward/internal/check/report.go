package check

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

// Status is how a finding bears on the verdict. Only Fail fails it.
type Status string

// The statuses.
const (
	Pass Status = "pass"
	Info Status = "info"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Finding is one thing that a check saw.
type Finding struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Cure    string `json:"cure,omitempty"`
	// Release names the one that the finding is about, if any.
	Release string `json:"release,omitempty"`
	// LeftOut is set where part of a check could not be made.
	LeftOut bool `json:"leftOut,omitempty"`

	// short is Message with its list cut, for a terminal.
	short string
}

// Report is the outcome of a run.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
	// Summary says what a pass covers.
	Summary string `json:"summary"`
}

// add enters a check's result, and reports whether no check has failed so far.
func (r *Report) add(check, release string, findings []Finding, err error) bool {
	if err != nil {
		findings = append(findings, couldNot("this check", err))
	}
	for _, f := range findings {
		f.Check, f.Release = check, release
		r.Findings, r.OK = append(r.Findings, f), r.OK && f.Status != Fail
	}
	return r.OK
}

// Print writes the report for a person.
func (r Report) Print(out io.Writer) error {
	var text strings.Builder
	for i, f := range r.Findings {
		if i > 0 && f.Check == "installation" && r.Findings[i-1].Release != "" && r.Findings[i-1].Release != f.Release {
			text.WriteString("\n")
		}
		fmt.Fprintf(&text, "%-4s  %-17s %s\n", strings.ToUpper(string(f.Status)), f.Check, console.Printable(f.short))
		if f.Cure != "" {
			fmt.Fprintf(&text, "%24s%s\n", "Fix: ", console.Printable(f.Cure))
		}
	}
	_, err := io.WriteString(out, text.String()+"\n"+r.Summary+"\n")
	return err
}

// In each of these, the names follow the message.
func pass(message string, names ...string) Finding       { return finding(Pass, message, "", names) }
func info(message string, names ...string) Finding       { return finding(Info, message, "", names) }
func warn(message, cure string, names ...string) Finding { return finding(Warn, message, cure, names) }
func fail(message, cure string, names ...string) Finding { return finding(Fail, message, cure, names) }

func finding(status Status, message, cure string, names []string) Finding {
	return Finding{Status: status, Message: message + console.All(names), Cure: cure, short: message + console.Some(names)}
}

const asAdministrator = "run this as a cluster administrator"

// setValues says how to give the chart these values, each as NAME=VALUE.
func setValues(values ...string) string {
	return "set " + strings.Join(values, " and ") + " in the chart's values"
}

func leftOut(what, why, cure string) Finding {
	f := warn("left out "+what+": "+why, cure)
	f.LeftOut = true
	return f
}

// couldNot is a warning where the caller lacks a right, and a failure for any other error.
func couldNot(what string, err error) Finding {
	switch {
	case errors.Is(err, cluster.ErrNotImpersonated):
		return leftOut(what, err.Error(), "use a kubeconfig that reaches the API server directly")
	case errors.Is(err, snapshot.ErrNoRBAC):
		return leftOut(what, err.Error(), "review the accounts' rights in that authorizer")
	case errors.Is(err, errAnsweredFirst):
		return leftOut(what, err.Error(), "have that let dry runs with the field manager "+checkManager+" pass")
	case errors.Is(err, errNoMasters):
		return leftOut(what, err.Error(), "run this as a user who may impersonate the group "+masters+", or one of whose own groups may patch Nodes")
	case errors.Is(err, errNoNode):
		return leftOut(what, err.Error(), "run this again once it has one")
	case apierrors.IsForbidden(err):
		return leftOut(what, err.Error(), asAdministrator)
	}
	return unreadable(err)
}

// unreadable is for what the other checks cannot do without.
func unreadable(err error) Finding {
	return fail("could not check: "+err.Error(), asAdministrator+", or with the manual's read role, and with a kubeconfig that reaches the cluster")
}

// orPass returns the findings, after the pass if none of them is a failure or a warning.
func orPass(findings []Finding, passed Finding) []Finding {
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Fail || f.Status == Warn }) {
		return findings
	}
	return append([]Finding{passed}, findings...)
}
