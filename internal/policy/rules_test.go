package policy

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/settings"
)

func nodeWithAnnotation(key, value string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}}
}

func ruleOf(err error) Rule {
	refusal, _ := errors.AsType[Refusal](err)
	return refusal.Rule
}

func restrictionsWith(annotation, text string) Restrictions {
	return NewRules(settings.Default()).Restrictions(nodeWithAnnotation(annotation, text))
}

func TestAllowedLabelsAcceptsAnySeparators(t *testing.T) {
	want := Restrictions{MaxLabels: 1000, AllowedLabels: []string{"a/b-*", "c"}}
	texts := []string{"a/b-*,c", " a/b-* c ", "a/b-*,\r\n  c,\r\n", "\ufeffa/b-*,\u00a0c\u200b", ",a/b-*,,\tc"}
	for _, text := range texts {
		require.Equal(t, want, restrictionsWith(AllowedLabelsAnnotation, text), text)
	}
}

func TestMaxLabelsMustBeOneNumber(t *testing.T) {
	want := Restrictions{MaxLabels: 10, AllowedLabels: []string{"*"}}
	for _, valid := range []string{"10", " 10\n", "10,", "010"} {
		require.Equal(t, want, restrictionsWith(MaxLabelsAnnotation, valid), valid)
	}
	for _, invalid := range []string{"", "1,000", "1 0", "-1", "1e3", "1000000"} {
		err := restrictionsWith(MaxLabelsAnnotation, invalid).Unreadable
		require.ErrorContains(t, err, MaxLabelsAnnotation, invalid)
	}
}

func TestALedgerCountsWhatItHasAdmitted(t *testing.T) {
	const (
		keyA = "fluid.io/f-a"
		keyB = "fluid.io/f-b"
	)
	value := new("true")
	ledger := NewRules(settings.Default()).Open(nodeWithAnnotation(MaxLabelsAnnotation, "1"))
	require.Equal(t, MaxLabels, ruleOf(ledger.Admit(Changes{keyA: value, keyB: value})))
	require.NoError(t, ledger.Admit(Changes{keyA: value}), "a refused request must leave no trace")
	require.NoError(t, ledger.Admit(Changes{keyA: value}))
	require.Error(t, ledger.Admit(Changes{keyB: value}))
	require.NoError(t, ledger.Admit(Changes{keyA: nil, keyB: value}))
}

func FuzzAnnotations(f *testing.F) {
	f.Add("fluid.io/f-ml-*, fluid.io/efc-sessmgr\n")
	f.Add(" 12,")
	f.Fuzz(func(t *testing.T, text string) {
		if patterns, err := parsePatterns(text); err == nil {
			again, err := parsePatterns(strings.Join(patterns, ","))
			require.NoError(t, err)
			require.Equal(t, patterns, again)
			require.LessOrEqual(t, len(patterns), maxPatterns)
		} else {
			require.Equal(t, AllowedSyntax, ruleOf(err))
			require.Less(t, len(err.Error()), 1024)
		}
		if limit, err := parseMaxLabels(text); err == nil {
			require.Contains(t, text, strconv.Itoa(limit))
			require.True(t, 0 <= limit && limit <= 999999)
		}
	})
}
