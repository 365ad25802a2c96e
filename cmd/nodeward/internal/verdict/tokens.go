package verdict

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// token is a credential of an account.
type token struct {
	cluster.Account
	bound binding
}

// binding says which node a token names.
type binding int

const (
	toItsNode binding = iota
	// The policies deny such a token what they would tie, but `unlisted` does not see it.
	toNoNode
	// Its holder chooses the node, so no tie holds it.
	toAnyNode
)

// follow returns the extent of one of the account's rights.
func (j judge) follow(who cluster.Account, r remaining) Extent {
	extent, made := j.step(who, r)
	extent.add(j.reachOf(made))
	return extent
}

// step returns how far the right goes by itself, and the tokens that it makes.
func (j judge) step(who cluster.Account, r remaining) (extent Extent, made []token) {
	extent.Reach = rbac.Node
	switch {
	case r.Danger.Name == rbac.ImpersonateOn:
		for _, on := range j.finder.Impersonated(who, r.Verb) {
			// Impersonation does not nest.
			if as := extentOf(on); on.Danger.Name != rbac.ImpersonateOn {
				as.Through = "may " + describe(on, Extent{}).String() + " as another"
				extent.add(as)
			}
		}
	case r.Danger.Name == rbac.Tokens && len(r.Names) > 0:
		bound := toAnyNode
		if r.onlyUnbound {
			bound = toNoNode
		}
		for _, name := range r.Names {
			namespaces := []string{r.Grant.Namespace}
			if r.Grant.Namespace == "" {
				namespaces = slices.Concat(j.namespaces[name], j.namespaces[""], []string{who.Namespace})
			}
			for _, namespace := range namespaces {
				made = append(made, token{cluster.Account{Namespace: namespace, Name: name}, bound})
			}
		}
	default:
		extent = extentOf(r.Right)
	}
	return extent, made
}

// reachOf returns how far the tokens go, with those that they make in turn.
func (j judge) reachOf(tokens []token) Extent {
	all, seen := Extent{Reach: rbac.Node}, sets.New[token]()
	for ; len(tokens) > 0; tokens = tokens[1:] {
		t := tokens[0]
		if seen.Has(t) {
			continue
		}
		seen.Insert(t)
		for _, m := range j.missingRoles(j.finder.Held(t.Account)) {
			all.add(Extent{Reach: rbac.Unknown, Through: fmt.Sprintf("has the role %s of %s, which the input lacks", m.Name, t.Account)})
		}
		for _, r := range inRank(j.unheld(t)) {
			extent, made := j.step(t.Account, r)
			extent.Through = fmt.Sprintf("may %s as %s", describe(r.Right, Extent{}), t.Account)
			all.add(extent)
			tokens = append(tokens, made...)
		}
	}
	return all
}

type tokenSecret struct {
	name    string
	account cluster.Account
}

func secretName(user cluster.Account, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: user.Namespace, Name: name}
}

// tokenSecrets returns those that the account's DaemonSets use.
func (j judge) tokenSecrets(who cluster.Account) (secrets []tokenSecret) {
	if use := j.Uses[who]; use != nil {
		for _, name := range sets.List(use.Secrets) {
			if account := j.Secrets[secretName(who, name)]; account != "" {
				secrets = append(secrets, tokenSecret{name, cluster.Account{Namespace: who.Namespace, Name: account}})
			}
		}
	}
	return secrets
}

// mountedTokens counts, as rights of the account, other accounts' tokens that its DaemonSets use.
func (j judge) mountedTokens(who cluster.Account) (rights []Right) {
	for _, secret := range j.tokenSecrets(who) {
		if extent := j.reachOf([]token{{secret.account, toNoNode}}); extent.Reach != rbac.Node && secret.account != who {
			rights = append(rights, Right{
				Verbs: []string{"mount"}, Resources: []string{"secrets"}, ResourceNames: []string{secret.name}, Namespace: who.Namespace, Extent: extent,
				Cause: "token-secret", Summary: "mounts another token",
				LeadsTo: "An attacker can read the long-lived token of " + secret.account.String() + " in this Secret.",
				Cure:    "Remove the Secret from the pod, and delete it.",
			})
		}
	}
	return rights
}
