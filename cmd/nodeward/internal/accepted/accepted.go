// Package accepted reads and writes the entries of the value `accepted`. Each entry lists the RBAC permissions of one
// service account that go beyond its node, and that the user has decided to live with.
package accepted

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	kjson "sigs.k8s.io/json"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Entry is one entry of `accepted`.
type Entry struct {
	Account serviceaccount.Account
	// Rights are the permissions, in the form of rbac.Spell.
	Rights []string
	Reason string
	// Expires is the last day on which the entry applies, as YYYY-MM-DD in UTC. It is "" if the entry never expires.
	Expires string
	// Reach is what an entry of nodeward 0.2.0 has in place of Rights. It accepts nothing.
	Reach string
}

// Permissions returns what the entry accepts at this time. If it accepts nothing, the error says why.
func (e Entry) Permissions(now time.Time) ([]rbac.Permission, error) {
	permissions, err := e.parseRights()
	if err != nil {
		return nil, err
	}
	switch isExpired, err := e.isExpired(now); {
	case err != nil:
		return nil, err
	case isExpired:
		return nil, fmt.Errorf("it expired on %s", e.Expires)
	case len(permissions) == 0 && e.Reach != "":
		return nil, errors.New("it has only a reach, and lists no permissions under rights")
	}
	return permissions, nil
}

func (e Entry) parseRights() (all []rbac.Permission, err error) {
	for _, line := range e.Rights {
		permissions, err := rbac.ParsePermissions(line)
		if err != nil {
			return nil, err
		}
		all = append(all, permissions...)
	}
	return all, nil
}

func (e Entry) isExpired(now time.Time) (bool, error) {
	if e.Expires == "" {
		return false, nil
	}
	lastDay, err := time.Parse(time.DateOnly, e.Expires)
	if err != nil {
		return false, fmt.Errorf("its expires, %q, is not a date of the form YYYY-MM-DD", e.Expires)
	}
	return !now.Before(lastDay.AddDate(0, 0, 1)), nil
}

// written is an entry as it stands in a values file.
type written struct {
	Account string   `json:"account"`
	Rights  []string `json:"rights"`
	Reach   string   `json:"reach"`
	Reason  string   `json:"reason"`
	Expires string   `json:"expires"`
}

// FromValues reads the value `accepted` of a values file, given as JSON. It refuses what the chart refuses, and also
// permissions and dates that cannot be read.
func FromValues(value json.RawMessage) (entries []Entry, err error) {
	if len(value) == 0 {
		return nil, nil
	}
	var list []written
	// A misspelled key must not pass, or an entry with `expire` would last forever.
	unknownKeys, err := kjson.UnmarshalStrict(value, &list, kjson.DisallowUnknownFields)
	if err = errors.Join(append(unknownKeys, err)...); err != nil {
		return nil, fmt.Errorf("accepted must be a list of entries with the keys account, rights, reason and "+
			"optionally expires: %w", err)
	}
	for i, w := range list {
		entry, err := w.entry()
		if err == nil && slices.ContainsFunc(entries, func(e Entry) bool { return e.Account == entry.Account }) {
			err = errors.New("an earlier entry is for the same service account. Merge the two")
		}
		if err != nil {
			return nil, fmt.Errorf("accepted[%d], for %q, cannot be used: %w", i, w.Account, err)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (w written) entry() (Entry, error) {
	who, isAccount := serviceaccount.Parse(w.Account)
	e := Entry{Account: who, Rights: w.Rights, Reach: w.Reach, Reason: strings.TrimSpace(w.Reason), Expires: w.Expires}
	switch {
	case !isAccount:
		return e, errors.New("write its account as NAMESPACE/NAME")
	case e.Reason == "":
		return e, errors.New("it has no reason. Set its reason to say why you accept the risk")
	case len(e.Rights) == 0 && e.Reach == "":
		return e, errors.New("it has no rights. List the permissions that you accept, as " +
			"`nodeward scan -o accepted` prints them")
	}
	_, rightsErr := e.parseRights()
	_, dateErr := e.isExpired(time.Time{})
	return e, errors.Join(rightsErr, dateErr)
}
