package check

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
)

func TestJudgeTrials(t *testing.T) {
	release := scenario{}.build(t).release
	deniedBy := func(policyName string, rule policy.Rule) policy.Refusal {
		return policy.Refusal{Policy: policyName, Rule: rule, Message: "label a (1 in all); allow it."}
	}
	for name, test := range map[string]struct {
		denial policy.Refusal
		err    error
		want   expectation
	}{
		"allowed": {
			want: fails("breaks them: label-key."),
		},
		"denied by the rule": {
			denial: deniedBy("nodeward", policy.LabelKey),
			want:   passes("breaks it: label-key."),
		},
		"denied by a later rule": {
			denial: deniedBy("nodeward", policy.MaxLabels),
			want:   fails("breaks them: label-key."),
		},
		"denied by an earlier rule": {
			denial: deniedBy("nodeward", policy.Spec),
			want:   fails("The denial says: label a (1 in all). Exempt"),
		},
		"denied by another release": {
			denial: deniedBy("other", policy.MaxLabels),
			want:   warns("refused the request first"),
		},
		"not sent": {
			err:  cluster.ErrNotImpersonated,
			want: warns("could not test the rule label-key"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			results := []trialResult{{rule: policy.LabelKey, denial: test.denial, err: test.err}}
			requireFindings(t, expect(test.want), judgeTrials(release, results))
		})
	}
}

func TestPlanLimitTrials(t *testing.T) {
	annotated := func(name, key, value string) cluster.Node {
		node := linuxNode(name)
		node.Annotations = map[string]string{key: value}
		return node
	}
	for name, test := range map[string]struct {
		nodes []cluster.Node
		// wantTrials has "RULE on NODE" for each trial.
		wantTrials []string
		want       []expectation
	}{
		"the default limits": {
			nodes:      []cluster.Node{linuxNode("a"), linuxNode("b")},
			wantTrials: []string{"max-labels on a"},
			want:       expect(informs("The rule allowed-labels was not tested")),
		},
		"a Node with allowed labels": {
			nodes: []cluster.Node{
				linuxNode("a"),
				annotated("b", policy.AllowedLabelsAnnotation, "fluid.io/f-ml-*"),
			},
			wantTrials: []string{"max-labels on a", "allowed-labels on b"},
		},
		"a limit that is too high to exceed": {
			nodes: []cluster.Node{annotated("a", policy.MaxLabelsAnnotation, "5000")},
			want:  expect(informs("allowed-labels was not tested"), informs("max-labels was not tested")),
		},
		"an invalid limit": {
			nodes:      []cluster.Node{annotated("a", policy.MaxLabelsAnnotation, "1k"), linuxNode("b")},
			wantTrials: []string{"max-labels on b"},
			want:       expect(fails("is not valid: a."), informs("allowed-labels was not tested")),
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := facts{nodes: test.nodes}
			f.release.Settings = settings.Default()
			trials, findings := planLimitTrials(f)

			var got []string
			for _, planned := range trials {
				got = append(got, fmt.Sprintf("%s on %s", planned.rule, planned.tokenNode))
			}
			require.Equal(t, test.wantTrials, got)
			requireFindings(t, test.want, findings)
		})
	}
}
