package check

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// finds returns a check's function that always has the one finding.
func finds(finding Finding) checkFunc {
	return pure(func(facts) []Finding { return []Finding{finding} })
}

func TestRunner(t *testing.T) {
	passing := finds(pass("All is well."))
	failing := finds(fail("Something is wrong.", "Fix it."))
	skipping := finds(couldNot("test", errNoNode))
	unfinished := func(context.Context, cluster.Client, facts) ([]Finding, error) {
		return []Finding{pass("The first part is well.")}, errNoNode
	}
	both := in(Installed, PolicyOnly)
	waitForPolicy := Options{Stage: PolicyOnly, Wait: time.Minute}
	confirm := check{name: "confirm", stages: both, run: passing, phase: confirmation}

	// The checks run for two releases: first for "storage", which serves a CSI driver, and then for "agents".
	releases := []facts{
		{release: installed.Release{Name: "storage"}},
		{release: installed.Release{Name: "agents", Installation: installed.Installation{NoDriver: true}}},
	}
	for name, test := range map[string]struct {
		checks  []check
		options Options
		// want has "RELEASE CHECK STATUS" for each finding.
		want []string
	}{
		"each release gets the checks in the table's order, even after a failure": {
			checks: []check{{name: "b", stages: both, run: failing}, {name: "a", stages: both, run: passing}},
			want:   []string{"storage b fail", "storage a pass", "agents b fail", "agents a pass"},
		},
		"a check of another stage": {
			checks: []check{{name: "a", stages: in(PreInstall), run: failing}},
		},
		"a check that needs a driver": {
			checks: []check{{name: "a", stages: both, run: passing, needsDriver: true}},
			want:   []string{"storage a pass"},
		},
		"a check of the whole cluster": {
			checks: []check{{name: "a", stages: both, run: passing, isClusterWide: true}},
			want:   []string{"agents a pass"},
		},
		"an error follows the findings so far": {
			checks: []check{{name: "a", stages: both, run: unfinished, needsDriver: true}},
			want:   []string{"storage a pass", "storage a warn"},
		},
		"a skip is a warning under --policy alone": {
			checks:  []check{{name: "a", stages: both, run: skipping}},
			options: Options{Stage: PolicyOnly},
			want:    []string{"storage a warn", "agents a warn"},
		},
		"a skip is a warning under --wait alone": {
			checks:  []check{{name: "a", stages: both, run: skipping}},
			options: Options{Wait: time.Minute},
			want:    []string{"storage a warn", "agents a warn"},
		},
		"a skip is a failure under --policy with --wait": {
			checks:  []check{{name: "a", stages: both, run: skipping}, confirm},
			options: waitForPolicy,
			want:    []string{"storage a fail", "agents a fail"},
		},
		"an error that causes a skip is also a failure under --policy with --wait": {
			checks:  []check{{name: "a", stages: both, run: unfinished, needsDriver: true}},
			options: waitForPolicy,
			want:    []string{"storage a pass", "storage a fail"},
		},
		"a check that may be skipped, and a confirmation after all other checks": {
			checks:  []check{confirm, {name: "a", stages: both, run: skipping, mayBeSkipped: true}},
			options: waitForPolicy,
			want:    []string{"storage a warn", "agents a warn", "storage confirm pass", "agents confirm pass"},
		},
		"a confirmation needs --wait": {
			checks: []check{confirm},
		},
		"a skipped confirmation fails, and is the last": {
			checks:  []check{{name: "confirm", stages: both, run: skipping, phase: confirmation}},
			options: Options{Wait: time.Minute},
			want:    []string{"storage confirm fail"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			client := cluster.Client{Progress: func(string) {}}
			r := runner{checks: test.checks, client: client, options: test.options, report: Report{OK: true}}
			r.runPhase(t.Context(), regular, releases)
			r.runPhase(t.Context(), confirmation, releases)

			var got []string
			for _, f := range r.report.Findings {
				got = append(got, fmt.Sprintf("%s %s %s", f.Release, f.Check, f.Status))
			}
			require.Equal(t, test.want, got)
			require.Equal(t, !slices.ContainsFunc(r.report.Findings, Finding.isFailure), r.report.OK)
		})
	}
}
