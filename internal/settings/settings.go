// Package settings defines the settings that the chart passes to the sidecar. The chart renders the admission policy
// from the same values, so the sidecar and the policy agree.
package settings

import (
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SelfTestLabel is a label that no driver may own. The policy self-test tries to set it, and expects a denial.
const SelfTestLabel = "nodeward.io/policy-probe"

// FluidDriver is the name of Fluid's CSI driver.
const FluidDriver = "fuse.csi.fluid.io"

// DefaultStateDir is where the sidecar keeps the kubeconfig, unless it is told otherwise.
const DefaultStateDir = "/run/nodeward"

// Settings mirrors the chart values of the same names.
type Settings struct {
	// PolicyName is the policy whose denials the self-test expects. When empty, a denial by any of the chart's policies
	// counts.
	PolicyName   string       `json:"policyName"`
	Driver       Driver       `json:"driver"`
	Restrictions Restrictions `json:"restrictions"`
	Proof        Proof        `json:"proof"`
	Mounts       Mounts       `json:"mounts"`
	StartupTaint StartupTaint `json:"startupTaint"`
}

// Driver describes the CSI driver for which the sidecar sets labels.
type Driver struct {
	Name    string  `json:"name"`
	Labels  Labels  `json:"labels"`
	Volumes Volumes `json:"volumes"`
}

// Labels are the Node labels that the driver owns.
type Labels struct {
	// Prefixes are the starts of the keys that the driver owns.
	Prefixes []string `json:"prefixes"`
	// Keys are further keys that the driver owns.
	Keys []string `json:"keys"`
	// Values are the values that the labels may have. Staging a volume sets the first.
	Values []string `json:"values"`
}

// StagedValue returns the value that a label gets when its volume is staged.
func (l Labels) StagedValue() string { return l.Values[0] }

// The admission policy contains the same regular expression.
var reservedDomain = regexp.MustCompile(`(^|[.])(kubernetes|k8s|nodeward)[.]io/`)

// InReservedDomain reports whether key is under kubernetes.io, k8s.io or nodeward.io.
func InReservedDomain(key string) bool { return reservedDomain.MatchString(key) }

// Owns reports whether key belongs to the driver. A prefix matches a key in a reserved domain only if the prefix
// includes that whole domain.
func (l Labels) Owns(key string) bool {
	if slices.Contains(l.Keys, key) {
		return true
	}
	return slices.ContainsFunc(l.Prefixes, func(prefix string) bool {
		if !strings.HasPrefix(key, prefix) {
			return false
		}
		includesWholeDomain := len(prefix) >= strings.Index(key, "/")
		return includesWholeDomain || !InReservedDomain(key)
	})
}

// Volumes describes how to find the labels that a volume needs. The sidecar tries KeyAttribute, NameAttributes and
// PVLabelPrefix in that order, and skips each of them that is empty.
type Volumes struct {
	// KeyAttribute is the volume attribute that contains the label's key.
	KeyAttribute string `json:"keyAttribute"`
	// KeyPrefix starts the key of a volume that lacks KeyAttribute. An ID follows the prefix.
	KeyPrefix string `json:"keyPrefix"`
	// NameAttributes are the volume attributes whose values, joined by dashes, are the ID.
	NameAttributes []string `json:"nameAttributes"`
	// PVLabelPrefix starts the key of a label on the PersistentVolume. The rest of that key is the ID.
	PVLabelPrefix string `json:"pvLabelPrefix"`
	// ExtraLabels are further labels. A volume needs each of them whose attribute it has.
	ExtraLabels []ExtraLabel `json:"extraLabels"`
	// TypeAttribute and PathAttribute are the volume attributes with the filesystem's type and the path where its
	// daemon mounts it. They distinguish a mount of the PV from an inline volume with the same name.
	TypeAttribute string `json:"typeAttribute"`
	PathAttribute string `json:"pathAttribute"`
}

// ExtraLabel is a label that several volumes share.
type ExtraLabel struct {
	// Attribute is the volume attribute that shows that a volume needs the label.
	Attribute string `json:"attribute"`
	Key       string `json:"key"`
}

// Restrictions are the default limits on adding labels. A Node's annotations override them.
type Restrictions struct {
	MaxLabels     int      `json:"maxLabels"`
	AllowedLabels []string `json:"allowedLabels"`
	// Pools override the limits on the Nodes that they select. The first pool that selects a Node is used.
	Pools []Pool `json:"pools"`
}

// Pool has the restrictions for a group of Nodes. A nil field keeps the cluster's default.
type Pool struct {
	NodeSelector  map[string]string `json:"nodeSelector"`
	MaxLabels     *int              `json:"maxLabels"`
	AllowedLabels []string          `json:"allowedLabels"`
}

// Proof configures the policy self-test.
type Proof struct {
	// Interval is the usual time between two dry-run requests. The default is 10 minutes.
	Interval metav1.Duration `json:"interval"`
	// Strict makes the sidecar refuse label changes while the self-test is not passing.
	Strict bool `json:"strict"`
}

// Mounts configures the protection of labels that mounts depend on.
type Mounts struct {
	// Repair makes the sidecar restore a label that another client removes while a mount needs it. The default is true.
	Repair bool `json:"repair"`
}

// StartupTaint describes the taint to remove once the driver has registered.
type StartupTaint struct {
	// Key is the taint's key. By default it is empty, and no taint is removed.
	Key string `json:"key"`
}

// Default returns the settings for Fluid. A test checks that they equal the chart's defaults.
func Default() Settings {
	const (
		fusePrefix     = "fluid.io/f-"
		sessionManager = "fluid.io/efc-sessmgr"
	)
	return Settings{
		Driver: Driver{
			Name:   FluidDriver,
			Labels: Labels{Prefixes: []string{fusePrefix}, Keys: []string{sessionManager}, Values: []string{"true"}},
			Volumes: Volumes{
				KeyAttribute:   "mount_pod_node_selector_key",
				KeyPrefix:      fusePrefix,
				NameAttributes: []string{"runtime_namespace", "runtime_name"},
				PVLabelPrefix:  "fluid.io/s-",
				ExtraLabels:    []ExtraLabel{{Attribute: "efc_sessmgr_workdir", Key: sessionManager}},
				TypeAttribute:  "mount_type",
				PathAttribute:  "fluid_path",
			},
		},
		Restrictions: Restrictions{MaxLabels: 1000, AllowedLabels: []string{"*"}, Pools: []Pool{}},
		Proof:        Proof{Interval: metav1.Duration{Duration: 10 * time.Minute}},
		Mounts:       Mounts{Repair: true},
	}
}
