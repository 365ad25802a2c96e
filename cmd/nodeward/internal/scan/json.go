package scan

import (
	"io"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Users' scripts depend on the keys of these types, which docs/formats.md describes.

type jsonReport struct {
	OK       bool              `json:"ok"`
	Accounts []jsonAccount     `json:"accounts"`
	Unread   []snapshot.Unread `json:"unread,omitempty"`
	Problems []string          `json:"problems,omitempty"`
	Notes    []string          `json:"notes,omitempty"`
}

type jsonAccount struct {
	serviceaccount.Account
	Reach       rbac.Reach          `json:"reach"`
	Accepted    string              `json:"accepted,omitempty"`
	NotAccepted []string            `json:"notAccepted,omitempty"`
	Nodes       verdict.Restriction `json:"nodes"`
	Objects     verdict.Restriction `json:"objects,omitempty"`
	Profile     string              `json:"profile"`
	Workloads   []snapshot.Workload `json:"workloads"`
	DaemonSet   bool                `json:"daemonSet"`
	Shared      bool                `json:"shared"`
	NodeWrites  []string            `json:"nodeWrites"`
	Rights      []jsonRight         `json:"rights"`
	Notes       []string            `json:"notes"`
}

type jsonRight struct {
	Verbs         []string   `json:"verbs"`
	APIGroup      string     `json:"apiGroup"`
	Resources     []string   `json:"resources"`
	ResourceNames []string   `json:"resourceNames,omitempty"`
	Namespace     string     `json:"namespace,omitempty"`
	Binding       string     `json:"binding"`
	Role          string     `json:"role,omitempty"`
	Cause         string     `json:"cause"`
	LeadsTo       string     `json:"leadsTo"`
	Cure          string     `json:"cure"`
	Reach         rbac.Reach `json:"reach"`
	Escapes       bool       `json:"escapes"`
	Through       string     `json:"through,omitempty"`
	Accepted      bool       `json:"accepted"`
	Fix           jsonFix    `json:"fix"`
}

type jsonFix struct {
	Helm        []string `json:"helm"`
	Patch       bool     `json:"patch"`
	Objects     bool     `json:"objects"`
	Cost        string   `json:"cost"`
	CheckedWith string   `json:"checkedWith,omitempty"`
	Kubernetes  string   `json:"kubernetes,omitempty"`
}

func jsonFixOf(f verdict.Finding, fix *chart.Fix) jsonFix {
	if fix == nil {
		return jsonFix{Helm: []string{}}
	}
	return jsonFix{
		Helm: append([]string{}, fix.Helm...),
		// The drafts leave an accepted risk alone.
		Patch:       fix.Patch != nil && !f.IsAccepted(),
		Objects:     fix.Objects != nil && !f.IsAccepted(),
		Cost:        fix.Cost,
		CheckedWith: fix.CheckedWith,
		Kubernetes:  fix.Kubernetes,
	}
}

func (r Report) printJSON(out io.Writer) (notes []string, err error) {
	report := jsonReport{OK: r.OK(), Accounts: []jsonAccount{}, Unread: r.Unread, Notes: r.Notes}
	for _, p := range r.problems {
		report.Problems = append(report.Problems, p.text)
	}
	for _, a := range r.Accounts {
		report.Accounts = append(report.Accounts, r.jsonAccount(a))
	}
	return nil, console.PrintJSON(out, report)
}

func (r Report) jsonAccount(a verdict.Account) jsonAccount {
	account := jsonAccount{
		Account:    a.Account,
		Reach:      a.Reach,
		Accepted:   a.AcceptedBecause(),
		Nodes:      a.Nodes,
		Objects:    a.Objects,
		Profile:    a.Profile,
		Workloads:  a.Workloads,
		DaemonSet:  a.HasDaemonSet(),
		Shared:     a.IsShared(),
		NodeWrites: rbac.Strings(a.NodeWrites),
		Rights:     []jsonRight{},
		Notes:      append([]string{}, a.Notes...),
	}
	if explanation := a.Acceptance.Explain(a.Account); explanation != "" {
		account.NotAccepted = a.Acceptance.Missing
		account.Notes = slices.Insert(account.Notes, 0, explanation+" "+r.howToAccept())
	}
	for _, f := range r.Findings(a.Account) {
		advice := r.advisor.For(a, f)
		account.Rights = append(account.Rights, jsonRight{
			Verbs:         f.Verbs,
			APIGroup:      f.APIGroup,
			Resources:     f.Resources,
			ResourceNames: f.ResourceNames,
			Namespace:     f.Grant.Namespace,
			Binding:       f.Grant.Binding,
			Role:          f.Grant.Role(),
			Cause:         f.Danger.Name,
			LeadsTo:       f.Danger.LeadsTo,
			Cure:          advice.Text,
			Fix:           jsonFixOf(f, advice.Fix),
			Reach:         f.Reach,
			Escapes:       f.Escapes,
			Through:       f.Through,
			Accepted:      f.IsAccepted(),
		})
	}
	return account
}
