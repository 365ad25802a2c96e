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
	// Namespace is where to look for releases. An empty Namespace matches any.
	Namespace string
	// NamespaceGiven is false if Namespace comes from the kubeconfig, and not from a flag. In that case, releases that
	// are all in one namespace are chosen, whichever namespace that is.
	NamespaceGiven bool
	// Name, if set, picks one release by its name.
	Name string
}

// Of returns the chosen releases, or an error that lists the releases that exist. It takes the cluster's DaemonSets,
// because a release also counts as being in the namespace to which Kustomize has moved its DaemonSet.
func (c Choice) Of(releases []Release, sets []appsv1.DaemonSet) ([]Release, error) {
	if len(releases) == 0 {
		return nil, ErrNone
	}
	chosen := slices.Clone(releases)
	if c.Name != "" {
		chosen = slices.DeleteFunc(chosen, func(r Release) bool { return !r.IsNamed(c.Name) })
	}
	if c.needsNamespace(chosen) {
		chosen = slices.DeleteFunc(chosen, func(r Release) bool { return !r.isIn(c.Namespace, sets) })
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("namespace %s has no matching release of nodeward. The cluster has these releases: %s",
			c.Namespace, Describe(releases))
	}
	return chosen, nil
}

// needsNamespace reports whether Namespace must decide among the candidates.
func (c Choice) needsNamespace(candidates []Release) bool {
	if c.Namespace == "" {
		return false
	}
	isElsewhere := func(r Release) bool { return r.Namespace != candidates[0].Namespace }
	areInSeveralNamespaces := slices.ContainsFunc(candidates, isElsewhere)
	return c.NamespaceGiven || areInSeveralNamespaces
}

func (r Release) isIn(namespace string, sets []appsv1.DaemonSet) bool {
	wasMovedThere := func(set appsv1.DaemonSet) bool { return set.Namespace == namespace && r.Owns(set) }
	return r.Namespace == namespace || slices.ContainsFunc(sets, wasMovedThere)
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
	isMeant := func(r Release) bool {
		isInNamespace := !c.NamespaceGiven || r.Namespace == c.Namespace
		return r.IsNamed(c.Name) && isInNamespace
	}
	return c.Name != "" && !slices.ContainsFunc(releases, isMeant)
}

// Describe lists the releases with their namespaces.
func Describe(releases []Release) string {
	var names []string
	for _, r := range releases {
		names = append(names, r.Name+" in namespace "+r.Namespace)
	}
	return console.All(names)
}
