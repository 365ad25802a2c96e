// Package keymatch decides whether a list in an agent's `allow` covers a key, in the same way as the admission policy.
//
// The policy does that in its variable `refused`, in manifests/chart/files/policy/account-variables.yaml. This copy
// lets `nodeward learn` predict the result without an API server. A property test in test/policy keeps the two equal.
package keymatch

import (
	"regexp"
	"slices"
	"strings"
)

// Key is the name of a label, annotation, taint, condition or finalizer that a request changes.
type Key struct {
	Name string
	// IsCondition is true if Name is the type of a condition.
	IsCondition bool
	// IsReservedLabel is true for one of the CSI driver's labels, and for a label that selects a pool. The caller must
	// say so, because that depends on the chart's values.
	IsReservedLabel bool
}

// reservedDomain matches a key under kubernetes.io, k8s.io or nodeward.io, or under one of their subdomains. The key of
// an annotation may have capitals. The type of a condition is free text, in which the domain may also follow a space.
var reservedDomain = regexp.MustCompile(`(?i)(^|[ .])(kubernetes|k8s|nodeward)[.]io/`)

// IsCoveredBy reports whether any of the entries allows a change to the key. An entry is an exact key, or a prefix that
// ends in *.
func (k Key) IsCoveredBy(entries []string) bool {
	if slices.Contains(entries, k.Name) {
		return true
	}
	if k.needsExactEntry() {
		return false
	}
	return slices.ContainsFunc(entries, func(entry string) bool {
		prefix, isPrefix := strings.CutSuffix(entry, "*")
		return isPrefix && k.matchesPrefix(prefix)
	})
}

// IsReserved reports whether Kubernetes or nodeward acts on the key, so that the entry * does not cover it.
func (k Key) IsReserved() bool {
	return k.needsExactEntry() || reservedDomain.MatchString(k.Name)
}

func (k Key) needsExactEntry() bool {
	kubernetesConditions := []string{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"}
	isKubernetesCondition := k.IsCondition && slices.Contains(kubernetesConditions, k.Name)
	return k.IsReservedLabel || isKubernetesCondition
}

func (k Key) matchesPrefix(prefix string) bool {
	if !strings.HasPrefix(k.Name, prefix) {
		return false
	}
	domain, _, _ := strings.Cut(k.Name, "/")
	spellsOutDomain := len(prefix) >= len(domain)
	return spellsOutDomain || !reservedDomain.MatchString(k.Name)
}
