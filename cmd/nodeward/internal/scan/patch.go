package scan

import (
	"encoding/json"
	"io"
	"regexp"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	yaml "go.yaml.in/yaml/v3"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
)

const patchHeader = `# From ` + "`nodeward scan -o patch`" + `, for a kustomization or a HelmRelease's post-renderer.
# A patch fails with "testing value /rules failed" once its role has changed. Print it again then.
`

// commentWidth is the width of the comments in a draft.
const commentWidth = 100

// kustomizePatch is an entry of a kustomization's patches.
type kustomizePatch struct {
	// Target's fields are regular expressions.
	Target struct {
		Group     string `yaml:"group"`
		Kind      string `yaml:"kind"`
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace,omitempty"`
	} `yaml:"target"`
	Patch string `yaml:"patch"`
}

// printPatches prints Kustomize patches for the roles that have a known fix of that kind.
func (r Report) printPatches(out io.Writer) (notes []string, err error) {
	// A binding that was not read could give the role to someone else.
	if len(r.Unread) > 0 {
		return nil, r.unreadErr()
	}
	entries := []*yaml.Node{}
	for _, a := range r.Accounts {
		patches, skipped := r.advisor.Patches(a)
		notes = append(notes, skipped...)
		for _, patch := range patches {
			entry, err := r.kustomizeEntry(patch)
			if err != nil {
				return notes, err
			}
			entries = append(entries, entry)
		}
	}
	if len(entries) == 0 {
		notes = append(notes, "No role has a known fix that a patch could apply.")
	}
	if _, err := io.WriteString(out, patchHeader); err != nil {
		return notes, err
	}
	return notes, console.PrintYAML(out, map[string][]*yaml.Node{"patches": entries})
}

func (r Report) kustomizeEntry(patch fixes.RolePatch) (*yaml.Node, error) {
	var entry kustomizePatch
	entry.Target.Group = rbacv1.GroupName
	entry.Target.Kind = patch.Role.Kind()
	entry.Target.Name = regexp.QuoteMeta(patch.Role.Name)
	// Many charts render their Roles without a namespace, and a target with one would not match those.
	if r.snapshot.Roles.HasNamesake(patch.Role) {
		entry.Target.Namespace = patch.Role.Namespace
	}
	for _, operation := range patch.Operations {
		text, err := json.Marshal(operation)
		if err != nil {
			return nil, err
		}
		// Each rule gets a line of its own. In JSON text, a quote that is not escaped cannot be inside a string.
		entry.Patch += "- " + strings.ReplaceAll(string(text), `{"verbs":`, "\n    {\"verbs\":") + "\n"
	}
	var node yaml.Node
	err := node.Encode(entry)
	for _, comment := range patch.Comments {
		node.HeadComment += wordwrap.WrapString(console.Printable(comment), commentWidth) + "\n"
	}
	node.HeadComment = strings.TrimSpace(node.HeadComment)
	return &node, err
}
