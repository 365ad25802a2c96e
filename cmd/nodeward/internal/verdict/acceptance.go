package verdict

import (
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Acceptance is the result of comparing a service account's findings with its entry in `accepted`.
type Acceptance struct {
	// Reason and Expires are the entry's.
	Reason  string
	Expires string
	// Problem says why the entry accepts nothing, such as "it expired on 2026-06-30". It is usually "".
	Problem string
	// Missing has the permissions that the service account has and the entry does not cover, as rbac.Spell writes them.
	Missing []string
}

// Explain says in a sentence or two why the entry does not cover the service account. It returns "" if it does.
func (a *Acceptance) Explain(who serviceaccount.Account) string {
	switch {
	case a == nil || len(a.Missing) == 0:
		return ""
	case a.Problem != "":
		return fmt.Sprintf("The entry for %s in `accepted` accepts nothing, because %s.", who, a.Problem)
	}
	return fmt.Sprintf("%s has permissions that its entry in `accepted` does not list.", who)
}

// acceptedFor returns what the service account's entries accept now. It has several only if several releases list it.
func (j judge) acceptedFor(who serviceaccount.Account) (permissions []rbac.Permission, acceptance Acceptance) {
	for _, entry := range j.acceptedEntries[who] {
		listed, err := entry.Permissions(j.now)
		// An entry that accepts nothing is shown only if no other entry accepts anything.
		if err == nil {
			acceptance = Acceptance{Reason: entry.Reason, Expires: entry.Expires}
		} else if len(permissions) == 0 {
			acceptance = Acceptance{Reason: entry.Reason, Expires: entry.Expires, Problem: err.Error()}
		}
		permissions = append(permissions, listed...)
	}
	return permissions, acceptance
}

func (j judge) markAccepted(who serviceaccount.Account, findings []Finding) {
	listed, _ := j.acceptedFor(who)
	accepted := rbac.NewPermissions(listed)
	for _, f := range findings {
		// Whoever accepts tokens for any service account has also accepted what those for some of them allow.
		forAnyName := f.Permissions[0].Permission
		forAnyName.Name = ""
		acceptsAnyToken := f.Danger.Name == rbac.Tokens && accepted.Covers(forAnyName)
		for i, p := range f.Permissions {
			f.Permissions[i].IsAccepted = acceptsAnyToken || accepted.Covers(p.Permission)
		}
	}
}

// applyEntries takes a service account that has findings, and an entry in `accepted`. It works out Unaccepted again
// from all the findings, because each namespace in which a risk repeats must be accepted too.
func (j judge) applyEntries(a *Account) {
	findings := j.allFindings(a.Account)
	a.Unaccepted = unacceptedExtent(findings)

	listed, acceptance := j.acceptedFor(a.Account)
	all := PermissionsOf(findings)
	missing := slices.DeleteFunc(slices.Clone(all), func(p Permission) bool { return p.IsAccepted })
	acceptance.Missing = rbac.Spell(Plain(missing))
	a.Acceptance = &acceptance

	granted := Plain(all)
	unused := slices.DeleteFunc(listed, func(p rbac.Permission) bool { return slices.ContainsFunc(granted, p.Covers) })
	if len(unused) > 0 {
		a.Notes = append(a.Notes, "Its entry in `accepted` lists permissions that it no longer has, or that no longer go "+
			"beyond its node: "+console.Few(rbac.Spell(unused), "; ")+". Remove them, so that they cannot return unnoticed.")
	}
}

// unacceptedExtent returns the extent of the permissions that markAccepted has not marked.
func unacceptedExtent(findings []Finding) Extent {
	extent := Extent{Reach: rbac.Node}
	for _, f := range findings {
		for _, p := range f.Permissions {
			if !p.IsAccepted {
				extent.include(p.Extent)
			}
		}
	}
	return extent
}

// unusedEntryNotes describes the entries of `accepted` that have no effect.
func (v Verdict) unusedEntryNotes() (notes []string) {
	var notNeeded, notFound []string
	for who := range v.judge.acceptedEntries {
		switch a := v.all[who]; {
		case a.HasDaemonSet() && a.Reach == rbac.Node:
			notNeeded = append(notNeeded, who.String())
		case !a.HasDaemonSet() && (!a.IsListed || a.Reach == rbac.Node):
			notFound = append(notFound, who.String())
		}
	}
	if len(notNeeded) > 0 {
		notes = append(notes, "These service accounts are in `accepted`, but are limited to their own node: "+
			console.Some(notNeeded)+". Remove their entries.")
	}
	if len(notFound) > 0 {
		notes = append(notes, "These service accounts are in `accepted`, but no DaemonSet runs as them: "+
			console.Some(notFound)+". Remove their entries, unless the DaemonSets are outside of what was scanned.")
	}
	return notes
}
