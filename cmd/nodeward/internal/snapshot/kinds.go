package snapshot

import (
	_ "embed"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"
)

//go:embed kinds.yaml
var kindsFile string

// kinds is kinds.yaml.
type kinds struct {
	EveryNode []perNodeKind
	SomeNodes []string
	StandIns  []struct {
		Cure         string
		Kinds, Files []string
	}
}

type perNodeKind struct{ Kind, Collection string }

func loadKinds() (k kinds, err error) {
	err = yaml.UnmarshalStrict([]byte(kindsFile), &k)
	return k, err
}

func (k kinds) onEveryNode(kind string) bool {
	return slices.ContainsFunc(k.EveryNode, func(known perNodeKind) bool { return known.Kind == kind })
}

// standIn takes KIND.GROUP or a file's path. It returns the cure if that stands for other manifests, and else "".
func (k kinds) standIn(kindOrFile string) string {
	for _, s := range k.StandIns {
		if slices.Contains(s.Kinds, kindOrFile) || slices.ContainsFunc(s.Files, func(pattern string) bool {
			matches, _ := filepath.Match(pattern, filepath.Base(kindOrFile)) // The patterns are well formed.
			return matches
		}) {
			return s.Cure
		}
	}
	return ""
}
