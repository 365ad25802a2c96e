package rbac_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

func parse(t *testing.T, lines ...string) (all []rbac.Permission) {
	t.Helper()
	for _, line := range lines {
		permissions, err := rbac.ParsePermissions(line)
		require.NoError(t, err)
		all = append(all, permissions...)
	}
	return all
}

func TestAWiderPermissionCoversANarrowerOneButNotTheReverse(t *testing.T) {
	for _, c := range []struct{ wide, narrow string }{
		{"* secrets", "get secrets"},
		{"get *", "get pods/log"},
		{"get */log", "get pods/log"},
		{"get widgets.*", "get widgets.example.com"},
		{"get secrets", "get secrets named a"},
		{"get secrets", "get secrets in tools"},
		{"get secrets", "get secrets as tools/b"},
		{"patch pods", "patch pods annotations only"},
	} {
		wide := parse(t, c.wide)[0]
		narrow := parse(t, c.narrow)[0]
		require.True(t, wide.Covers(narrow), c)
		require.False(t, narrow.Covers(wide), c)
	}
}

func TestUnrelatedPermissionsDoNotCoverEachOther(t *testing.T) {
	for _, c := range [][]string{
		{"get secrets", "list secrets"},
		{"get pods", "get pods/log"},
		{"get */log", "get pods"},
		{"get *", "get widgets.example.com"},
		{"get secrets named a", "get secrets named b"},
		{"get secrets in a", "get secrets in b"},
	} {
		both := parse(t, c...)
		require.False(t, both[0].Covers(both[1]), c)
		require.False(t, both[1].Covers(both[0]), c)
	}
}

func TestSpell(t *testing.T) {
	for name, c := range map[string]struct{ lines, want []string }{
		"verbs are joined":         {[]string{"list secrets", "get secrets"}, []string{"get,list secrets"}},
		"resources are split":      {[]string{"get secrets, pods/log"}, []string{"get pods/log", "get secrets"}},
		"a covered one is dropped": {[]string{"get secrets in a", "get secrets"}, []string{"get secrets"}},
		"spacing is tidied":        {[]string{" get  secrets in namespace a "}, []string{"get secrets in a"}},
		"odd names stay escaped":   {[]string{"get secrets named a%20b%2Cc"}, []string{"get secrets named a%20b%2Cc"}},
	} {
		require.Equal(t, c.want, rbac.Spell(parse(t, c.lines...)), name)
	}
}

func TestTextThatIsNoPermission(t *testing.T) {
	for _, line := range []string{"", "secrets", "get secrets named", "get secrets named a,", "get,,list secrets"} {
		_, err := rbac.ParsePermissions(line)
		require.ErrorContains(t, err, "is not a permission", line)
	}
}
