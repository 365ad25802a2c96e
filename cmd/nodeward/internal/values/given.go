package values

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	kjson "sigs.k8s.io/json"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Given is the part of the values that the commands read. The chart validates the rest.
type Given struct {
	// Agents has the entries by their key. An entry that is null in the file is nil.
	Agents    map[string]*Agent `json:"agents"`
	AuditOnly bool              `json:"auditOnly"`
	// Accepted is left as JSON, so that a mistake in it does not stop the commands that do not read it.
	Accepted json.RawMessage `json:"accepted"`
	Unlisted struct {
		Action string   `json:"action"`
		Except []string `json:"except"`
	} `json:"unlisted"`
	Driver struct {
		Enabled        *bool                  `json:"enabled"`
		Action         string                 `json:"action"`
		ServiceAccount serviceaccount.Account `json:"serviceAccount"`
	} `json:"driver"`
}

// Agent is one entry of `agents`.
type Agent struct {
	Profile string `json:"profile"`
	Action  string `json:"action"`
	// ServiceAccount may lack its namespace, its name or both. The profile then supplies them.
	ServiceAccount serviceaccount.Account `json:"serviceAccount"`
	Allow          chart.Allow            `json:"allow"`
	Objects        struct {
		Action string `json:"action"`
		// An entry may also be false or null, which removes the profile's.
		Resources map[string]json.RawMessage `json:"resources"`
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
func (a Agent) Account(profileDefault serviceaccount.Account) serviceaccount.Account {
	return serviceaccount.Account{
		Namespace: cmp.Or(a.ServiceAccount.Namespace, profileDefault.Namespace),
		Name:      cmp.Or(a.ServiceAccount.Name, profileDefault.Name),
	}
}

// KeysByAccount returns the key in `agents` for each listed service account. The defaults are the profiles'
// service accounts, by the name of the profile. The keys of entries whose service account is not fully known
// are returned separately.
func (g Given) KeysByAccount(
	defaults map[string]chart.DefaultAccount,
) (keys map[serviceaccount.Account]string, unknown []string) {
	keys = map[serviceaccount.Account]string{}
	for _, key := range slices.Sorted(maps.Keys(g.Agents)) {
		agent := g.Agents[key]
		if agent == nil {
			continue
		}
		who := agent.Account(defaults[agent.Profile].ServiceAccount)
		if who.Namespace == "" || who.Name == "" {
			unknown = append(unknown, key)
			continue
		}
		keys[who] = key
		for _, name := range defaults[agent.Profile].OtherServiceAccountNames {
			// As in the chart, an entry that spells the service account out takes precedence.
			other := serviceaccount.Account{Namespace: who.Namespace, Name: name}
			if agent.ServiceAccount.Name == "" && keys[other] == "" {
				keys[other] = key
			}
		}
	}
	return keys, unknown
}

// Exempts reports whether unlisted.except lists the service account, in any spelling that the chart accepts.
func (g Given) Exempts(who serviceaccount.Account) bool {
	return slices.ContainsFunc(g.Unlisted.Except, func(entry string) bool {
		exempt, _ := serviceaccount.Parse(entry)
		return exempt == who
	})
}
