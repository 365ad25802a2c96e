package chart

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestForFillsInTheUsernames(t *testing.T) {
	embedded, err := Load()
	require.NoError(t, err)
	for name, c := range map[string]struct {
		usernames, exempt  []string
		wantStart, wantEnd string
	}{
		"nobody":     {wantStart: "request.userInfo.username in []", wantEnd: "[]"},
		"one listed": {usernames: []string{"a"}, wantStart: "request.userInfo.username in [\n  \"a\"\n]", wantEnd: "]"},
		"unlisted pods too": {
			usernames: []string{"a"},
			exempt:    []string{"a", "b"},
			wantStart: "request.userInfo.username in [\n  \"a\"\n] ||",
			wantEnd:   "!(request.userInfo.username in [\n  \"a\",\n  \"b\"\n])",
		},
	} {
		t.Run(name, func(t *testing.T) {
			conditions := embedded.Enforcing.For(c.usernames, c.exempt).MatchConditions
			require.Len(t, conditions, 1)
			require.True(t, strings.HasPrefix(conditions[0].Expression, c.wantStart), conditions[0].Expression)
			require.True(t, strings.HasSuffix(conditions[0].Expression, c.wantEnd), conditions[0].Expression)
		})
	}
}
