package installed

import (
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// ErrNone means that a cluster has no release of nodeward's chart.
var ErrNone = errors.New("nodeward's admission policy is not installed in this cluster")

// Choice says which releases a command is about.
type Choice struct {
	// Namespace is where to look for releases. NamespaceGiven is false if it only comes from the kubeconfig. Releases
	// that are all in one namespace are then chosen, whichever namespace that is. An empty Namespace matches any.
	Namespace      string
	NamespaceGiven bool
	// Name, if set, picks one release by its name.
	Name string
}

// Of returns the chosen releases, or an error that lists the releases that exist.
func (c Choice) Of(releases []Release, sets []appsv1.DaemonSet) ([]Release, error) {
	if len(releases) == 0 {
		return nil, ErrNone
	}
	named := slices.DeleteFunc(slices.Clone(releases), func(r Release) bool {
		return c.Name != "" && !r.IsNamed(c.Name)
	})
	inOneNamespace := !slices.ContainsFunc(named, func(r Release) bool { return r.Namespace != named[0].Namespace })
	anyNamespaceWillDo := c.Namespace == "" || inOneNamespace && !c.NamespaceGiven
	chosen := slices.DeleteFunc(named, func(r Release) bool {
		wasMovedHere := slices.ContainsFunc(sets, func(set appsv1.DaemonSet) bool {
			return set.Namespace == c.Namespace && r.Owns(set)
		})
		return r.Namespace != c.Namespace && !wasMovedHere && !anyNamespaceWillDo
	})
	if len(chosen) > 0 {
		return chosen, nil
	}
	return nil, fmt.Errorf("namespace %s has no matching release of nodeward. The cluster has these releases: %s",
		c.Namespace, Describe(releases))
}

// One returns the chosen release, for a command that cannot work on several.
func (c Choice) One(releases []Release) (Release, error) {
	const fix = "Choose one with --release, and with --namespace if the name is not enough"
	chosen, err := c.Of(releases, nil)
	if err != nil {
		return Release{}, fmt.Errorf("%w. %s", err, fix)
	}
	if len(chosen) > 1 {
		return Release{}, fmt.Errorf("there are several releases of the chart: %s. %s", Describe(chosen), fix)
	}
	return chosen[0], nil
}

// NamesNewRelease reports whether the user has given the name of a release that is not among these.
func (c Choice) NamesNewRelease(releases []Release) bool {
	return c.Name != "" && !slices.ContainsFunc(releases, func(r Release) bool {
		return r.IsNamed(c.Name) && (!c.NamespaceGiven || r.Namespace == c.Namespace)
	})
}

// Describe lists the releases with their namespaces.
func Describe(releases []Release) string {
	var names []string
	for _, r := range releases {
		names = append(names, r.Name+" in namespace "+r.Namespace)
	}
	return console.All(names)
}

// Owns reports whether the DaemonSet belongs to the release. It ignores the namespace, which Kustomize can change.
func (r Release) Owns(set appsv1.DaemonSet) bool {
	return set.Labels[SystemLabel] == "true" && set.Name == r.metadata.Name
}
