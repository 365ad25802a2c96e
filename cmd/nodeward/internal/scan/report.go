// Package scan presents a verdict: as a summary, as the details of one service account, or as values for the chart.
// It also decides whether the scan passes.
package scan

import (
	"errors"
	"fmt"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Options say how to judge and show a verdict.
type Options struct {
	// FailOn is the lowest reach that fails the scan: rbac.Others or rbac.Cluster.
	FailOn rbac.Reach
	// Only is the one service account to show in detail, or nil for a summary of all.
	Only *cluster.Account
	// ShowAll adds the service accounts that no DaemonSet uses to the summary.
	ShowAll bool
	// Command is how the user has run the scan, without any output flags. The suggested commands start with it.
	Command string
}

// Report is a verdict, and whether it passes.
type Report struct {
	OK bool `json:"ok"`
	verdict.Verdict

	options Options
	failing []verdict.Account
}

// NewReport returns an error if options.Only is a service account that the input does not have.
func NewReport(v verdict.Verdict, options Options) (Report, error) {
	r := Report{Verdict: v, options: options}
	if who := options.Only; who != nil {
		account, found := v.Find(*who)
		if !found {
			return r, fmt.Errorf("no workload or RBAC binding mentions the service account %s. "+
				"Run `%s --all` to list the service accounts", console.Printable(who.String()), options.Command)
		}
		r.Accounts = []verdict.Account{account}
	}
	for _, a := range r.Accounts {
		if !a.Passes(options.FailOn) {
			r.failing = append(r.failing, a)
		}
	}
	r.OK = len(r.failing) == 0 && len(r.Unread) == 0
	return r, nil
}

// Err says why the scan has failed, or is nil.
func (r Report) Err() error {
	switch {
	case len(r.Unread) > 0:
		return errors.New("the scan failed, because a part of the input could not be read: " + console.Printable(r.Unread[0].String()))
	case len(r.failing) > 0:
		return fmt.Errorf("the scan failed for %s", console.Count(len(r.failing), "service account"))
	}
	return nil
}
