package values

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	kjson "sigs.k8s.io/json"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
)

// Given is the part of the values that the commands read. The chart validates the rest.
type Given struct {
	// Agents has the entries by their key. An entry that is null in the file is nil.
	Agents    map[string]*Agent `json:"agents"`
	AuditOnly bool              `json:"auditOnly"`
	Unlisted  struct {
		Action string   `json:"action"`
		Except []string `json:"except"`
	} `json:"unlisted"`
	Driver struct {
		Enabled        *bool           `json:"enabled"`
		Action         string          `json:"action"`
		ServiceAccount cluster.Account `json:"serviceAccount"`
	} `json:"driver"`
}

// Agent is one entry of `agents`.
type Agent struct {
	Profile string `json:"profile"`
	Action  string `json:"action"`
	// ServiceAccount may lack its namespace, its name or both. The profile then supplies them.
	ServiceAccount cluster.Account `json:"serviceAccount"`
	Allow          chart.Allow     `json:"allow"`
	Objects        struct {
		Action string `json:"action"`
	} `json:"objects"`
}

func decodeGiven(values tree) (given Given, err error) {
	// To Helm, `Agents` is another key than `agents`.
	if err := kjson.UnmarshalCaseSensitivePreserveInts(toJSON(values), &given); err != nil {
		return given, fmt.Errorf("a value does not have the type that the chart's values.yaml shows: %w", err)
	}
	return given, nil
}

// Account returns the agent's service account, given the default of its profile.
func (a Agent) Account(profileDefault cluster.Account) cluster.Account {
	return cluster.Account{
		Namespace: cmp.Or(a.ServiceAccount.Namespace, profileDefault.Namespace),
		Name:      cmp.Or(a.ServiceAccount.Name, profileDefault.Name),
	}
}

// KeysByAccount returns the key in `agents` for each listed service account. The defaults are the profiles'
// service accounts, by the name of the profile. The keys of entries whose service account is not fully known
// are returned separately.
func (g Given) KeysByAccount(defaults map[string]cluster.Account) (keys map[cluster.Account]string, unknown []string) {
	keys = map[cluster.Account]string{}
	for _, key := range slices.Sorted(maps.Keys(g.Agents)) {
		agent := g.Agents[key]
		if agent == nil {
			continue
		}
		who := agent.Account(defaults[agent.Profile])
		if who.Namespace == "" || who.Name == "" {
			unknown = append(unknown, key)
		} else {
			keys[who] = key
		}
	}
	return keys, unknown
}

// Exempts reports whether unlisted.except lists the service account, in any spelling that the chart accepts.
func (g Given) Exempts(who cluster.Account) bool {
	return slices.ContainsFunc(g.Unlisted.Except, func(entry string) bool {
		entry = strings.ReplaceAll(strings.TrimSpace(entry), "/", ":")
		return entry == who.Username() || entry == who.Namespace+":"+who.Name
	})
}
