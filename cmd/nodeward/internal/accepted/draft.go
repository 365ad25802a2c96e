package accepted

import (
	"io"
	"time"

	yaml "go.yaml.in/yaml/v3"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Draft is an entry to print, with a comment for whoever reviews it.
type Draft struct {
	Entry
	Comment string
}

// Accepting returns an entry for these permissions. It keeps the reason of the service account's earlier entry, which
// is the zero value if there is none. It also keeps that entry's expiry date, unless the date has passed.
func Accepting(who serviceaccount.Account, permissions []rbac.Permission, earlier Entry, now time.Time) Draft {
	d := Draft{Entry: Entry{Account: who, Rights: rbac.Spell(permissions), Reason: earlier.Reason}}
	if isExpired, err := earlier.isExpired(now); isExpired || err != nil {
		d.Comment = "The earlier entry expired on " + earlier.Expires + ". Set a new date in expires."
	} else {
		d.Expires = earlier.Expires
	}
	return d
}

// Print writes a values file with the key `accepted`.
func Print(out io.Writer, drafts []Draft) error {
	type printed struct {
		Account string   `yaml:"account"`
		Rights  []string `yaml:"rights,omitempty"`
		Reach   string   `yaml:"reach,omitempty"`
		Reason  string   `yaml:"reason"`
		Expires string   `yaml:"expires,omitempty"`
	}
	entries := make([]yaml.Node, len(drafts))
	for i, d := range drafts {
		if err := entries[i].Encode(printed{d.Account.String(), d.Rights, d.Reach, d.Reason, d.Expires}); err != nil {
			return err
		}
		entries[i].HeadComment = d.Comment
	}
	return console.PrintYAML(out, map[string][]yaml.Node{"accepted": entries})
}
