package verdict

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Some permissions do nothing by themselves, but give another credential: creating a token for a named service
// account, mounting a Secret with a token, and constrained impersonation. Each reaches as far as that credential does.

// token is a credential of a service account.
type token struct {
	serviceaccount.Account
	node tokenNode
}

// tokenNode says which node's name a token contains.
type tokenNode int

const (
	// ownNode is for the projected token of a pod.
	ownNode tokenNode = iota
	// noNode is for a token that is bound to no pod. A policy that lists its service account denies all that it
	// restricts by node. But `unlisted` does not apply to such a token.
	noNode
	// anyNode is for a token that the attacker creates, and can bind to a pod on any node. No restriction to the
	// token's own node helps then.
	anyNode
)

// tokenOf returns the token to judge the service account by. That is a pod's token, unless no pod uses the service
// account or a DaemonSet mounts a Secret with its token. A token without a node then counts, because it escapes
// `unlisted`.
func (j judge) tokenOf(who serviceaccount.Account) token {
	if j.Uses[who] == nil || len(j.tokenMountedBy[who]) > 0 {
		return token{who, noNode}
	}
	return token{who, ownNode}
}

// gain is what can be done with other credentials.
type gain struct {
	Extent
	// worst describes the permission that decides the extent.
	worst       string
	permissions []Permission
}

func noGain() gain { return gain{Extent: Extent{Reach: rbac.Node}} }

func (g *gain) add(description string, extent Extent, permissions []rbac.Permission) {
	isFirstToEscape := extent.Reach == g.Reach && extent.Escapes && !g.Escapes
	if extent.Reach.Compare(g.Reach) > 0 || isFirstToEscape {
		g.worst = description
	}
	g.include(extent)
	for _, p := range permissions {
		g.permissions = append(g.permissions, Permission{Permission: p, Extent: extent})
	}
}

// finding returns the finding for the risk that gives the credentials.
func (g gain) finding(r rbac.Risk) Finding {
	f := newFinding(r, g.Extent)
	f.Through = g.worst
	f.Permissions = append(f.Permissions, g.permissions...)
	return f
}

// findingFor returns the finding for one of the service account's risks. Its reach may turn out to be rbac.Node.
func (j judge) findingFor(who serviceaccount.Account, r remainingRisk) Finding {
	switch {
	case r.Danger.Name == rbac.ImpersonateOn:
		return j.gainOfImpersonation(who, r.Verb).finding(r.Risk)
	case createsNamedTokens(r):
		return j.gainOfTokens(j.tokensCreatedBy(who, r)).finding(r.Risk)
	}
	return newFinding(r.Risk, extentOf(r.Danger))
}

func createsNamedTokens(r remainingRisk) bool {
	return r.Danger.Name == rbac.Tokens && len(r.Names) > 0
}

func (j judge) gainOfImpersonation(who serviceaccount.Account, verb string) gain {
	g := noGain()
	risks, verbPrefix := j.finder.ImpersonatedRisks(who, verb)
	for _, r := range risks {
		if r.Danger.Name == rbac.ImpersonateOn {
			continue // An impersonated user cannot impersonate another.
		}
		permissions := r.Permissions()
		for i := range permissions {
			permissions[i].Verb = verbPrefix + permissions[i].Verb
		}
		g.add(fmt.Sprintf("may %s as another", newFinding(r, Extent{})), extentOf(r.Danger), permissions)
	}
	return g
}

// tokensCreatedBy takes a permission to create tokens for named service accounts.
func (j judge) tokensCreatedBy(who serviceaccount.Account, r remainingRisk) (tokens []token) {
	node := anyNode
	if r.onlyUnbound {
		node = noNode
	}
	for _, name := range r.Names {
		for _, namespace := range j.namespacesWithAccount(name, r.Grant.Namespace, who.Namespace) {
			tokens = append(tokens, token{serviceaccount.Account{Namespace: namespace, Name: name}, node})
		}
	}
	return tokens
}

// namespacesWithAccount returns where a service account of this name may be, for a grant in grantNamespace.
func (j judge) namespacesWithAccount(name, grantNamespace, ownNamespace string) []string {
	if grantNamespace != "" {
		return []string{grantNamespace}
	}
	// A service account that no binding refers to still gets what is granted to the group of its namespace.
	namespaces := j.namespacesOf[name].Union(j.namespacesOf[""]).Delete("")
	if len(namespaces) == 0 {
		namespaces.Insert(ownNamespace)
	}
	if name == "default" && !j.Live {
		namespaces.Insert(metav1.NamespaceSystem) // Every namespace has one, and manifests rarely show this one.
	}
	return sets.List(namespaces)
}

// isHidden reports whether a permission to create a token for this service account may reach one that the manifests
// do not show, such as that of one of Kubernetes' controllers.
func (j judge) isHidden(who serviceaccount.Account) bool {
	namespaces := j.namespacesOf[who.Name]
	return !j.Live && !namespaces.Has(who.Namespace) && !namespaces.Has("")
}

// gainOfTokens returns what can be done with the tokens, and with the tokens that they can create in turn.
func (j judge) gainOfTokens(queue []token) gain {
	g := noGain()
	seen := sets.New[token]()
	for ; len(queue) > 0; queue = queue[1:] {
		if t := queue[0]; !seen.Has(t) {
			seen.Insert(t)
			queue = append(queue, j.addGainOf(t, &g)...)
		}
	}
	return g
}

// addGainOf adds what one token can do, and returns the tokens that it can create.
func (j judge) addGainOf(t token, g *gain) (created []token) {
	if j.isHidden(t.Account) {
		unknown := rbac.Permission{Request: rbac.Request{Verb: rbac.UnknownVerb, Resource: "serviceaccounts"}, Name: t.Name}
		g.add("gets the permissions of "+t.Name+", which the input does not show",
			Extent{Reach: rbac.Unknown}, []rbac.Permission{unknown})
	}
	for _, r := range inRankOrder(j.unrestricted(t, j.finder.Risks(t.Account))) {
		if createsNamedTokens(r) {
			created = append(created, j.tokensCreatedBy(t.Account, r)...)
			continue
		}
		f := j.findingFor(t.Account, r)
		if f.Reach == rbac.Node {
			continue
		}
		permissions := Plain(f.Permissions)
		for i := range permissions {
			permissions[i].As = t.String()
		}
		description := fmt.Sprintf("may %s as %s", newFinding(r.Risk, Extent{}), t.Account)
		if r.Danger.Name == rbac.MissingRole {
			description = fmt.Sprintf("has the role %s of %s, which the input lacks", r.Names[0], t.Account)
		}
		g.add(description, f.Extent, permissions)
	}
	return created
}

// tokenSecret is a Secret that contains a service account's token.
type tokenSecret struct {
	name    string
	account serviceaccount.Account
}

func secretName(user serviceaccount.Account, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: user.Namespace, Name: name}
}

// tokenSecrets returns the Secrets with tokens that the service account's DaemonSets use.
func (j judge) tokenSecrets(who serviceaccount.Account) (secrets []tokenSecret) {
	for _, name := range sets.List(j.useOf(who).Secrets) {
		if account := j.Secrets[secretName(who, name)]; account != "" {
			secrets = append(secrets, tokenSecret{name, serviceaccount.Account{Namespace: who.Namespace, Name: account}})
		}
	}
	return secrets
}

// mountedTokens returns a finding for each token of another service account that this one's DaemonSets use.
func (j judge) mountedTokens(who serviceaccount.Account) (findings []Finding) {
	for _, secret := range j.tokenSecrets(who) {
		if secret.account == who {
			continue
		}
		mount := rbac.Risk{
			Request: rbac.Request{Verb: "mount", Resource: "secrets"},
			Names:   []string{secret.name},
			Danger:  j.finder.Danger(rbac.TokenSecret),
			Grant:   rbac.Grant{Namespace: who.Namespace},
		}
		if f := j.gainOfTokens([]token{{secret.account, noNode}}).finding(mount); f.Reach != rbac.Node {
			findings = append(findings, f)
		}
	}
	return findings
}
