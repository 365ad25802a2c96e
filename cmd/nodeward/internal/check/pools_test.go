package check

import (
	"testing"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/internal/settings"
)

func TestCheckPools(t *testing.T) {
	gold := map[string]string{"tier": "gold"}
	withPool := func(r *installed.Release) { r.Settings.Restrictions.Pools = []settings.Pool{{NodeSelector: gold}} }
	runScenarios(t, checkPools, map[string]scenario{
		"a pool with a Node": {
			release: withPool,
			facts:   func(f *facts) { f.nodes[0].Labels = gold },
		},
		"a pool without a Node": {
			release: withPool,
			want:    expect(warns("restrictions.pools[0] selects tier=gold")),
		},
		"Talos without pools": {
			facts: func(f *facts) { f.nodes[0].RunsTalos = true },
		},
		"Talos with a pool": {
			release: withPool,
			facts: func(f *facts) {
				f.nodes[0].Labels = gold
				f.nodes[0].RunsTalos = true
			},
			want: expect(warns("These Nodes run Talos: node-a.")),
		},
	})
}
