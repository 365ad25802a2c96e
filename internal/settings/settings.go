// Package settings holds what the chart tells the sidecar. The policy is
// rendered from the same values, which is what keeps the two in step.
package settings

import (
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ProofLabel is a label that no driver may own, so that the proof can try to set it.
const ProofLabel = "nodeward.io/policy-probe"

// FluidDriver is the name of Fluid's CSI driver.
const FluidDriver = "fuse.csi.fluid.io"

// DefaultStateDir is where the sidecar keeps the kubeconfig, unless it is told otherwise.
const DefaultStateDir = "/run/nodeward"

// Settings mirrors the chart values of the same names.
type Settings struct {
	// PolicyName is the policy whose denial counts as proof. When empty, any
	// policy that the chart rendered does.
	PolicyName   string       `json:"policyName"`
	Driver       Driver       `json:"driver"`
	Restrictions Restrictions `json:"restrictions"`
	Proof        Proof        `json:"proof"`
	Mounts       Mounts       `json:"mounts"`
	StartupTaint StartupTaint `json:"startupTaint"`
}

// Driver describes the CSI driver that is served.
type Driver struct {
	Name    string  `json:"name"`
	Labels  Labels  `json:"labels"`
	Volumes Volumes `json:"volumes"`
}

// Labels are the Node labels that the driver owns.
type Labels struct {
	Prefixes []string `json:"prefixes"`
	Keys     []string `json:"keys"`
	// Values are the allowed values. Staging sets the first.
	Values []string `json:"values"`
}

// The policy holds the same expression.
var reservedDomain = regexp.MustCompile(`(^|[.])(kubernetes|k8s|nodeward)[.]io/`)

// InReservedDomain reports whether key is under kubernetes.io, k8s.io or nodeward.io.
func InReservedDomain(key string) bool { return reservedDomain.MatchString(key) }

// Owns reports whether key belongs to the driver. A prefix reaches a key in a
// reserved domain only if it spells out that domain.
func (l Labels) Owns(key string) bool {
	return slices.Contains(l.Keys, key) || slices.ContainsFunc(l.Prefixes, func(prefix string) bool {
		return strings.HasPrefix(key, prefix) && (len(prefix) >= strings.Index(key, "/") || !InReservedDomain(key))
	})
}

// Volumes says how a volume leads to its labels. An empty field turns its way off.
type Volumes struct {
	// KeyAttribute is the volume attribute that holds the label's key.
	KeyAttribute string `json:"keyAttribute"`
	// Failing that, the key is KeyPrefix and an id: the NameAttributes joined
	// by dashes, or what follows PVLabelPrefix in a label of the PV.
	KeyPrefix      string   `json:"keyPrefix"`
	NameAttributes []string `json:"nameAttributes"`
	PVLabelPrefix  string   `json:"pvLabelPrefix"`
	// ExtraLabels are needed as well by the volumes that have their attribute.
	ExtraLabels []ExtraLabel `json:"extraLabels"`
	// TypeAttribute and PathAttribute name the filesystem and where its daemon
	// mounts it. They tell a PV's mount from an inline volume of the same name.
	TypeAttribute string `json:"typeAttribute"`
	PathAttribute string `json:"pathAttribute"`
}

// ExtraLabel is a label that several volumes share.
type ExtraLabel struct {
	Attribute string `json:"attribute"`
	Key       string `json:"key"`
}

// Restrictions apply to a Node that has no annotation in their place.
type Restrictions struct {
	MaxLabels     int      `json:"maxLabels"`
	AllowedLabels []string `json:"allowedLabels"`
	// Pools replace the above on the Nodes that they select; the first match wins.
	Pools []Pool `json:"pools"`
}

// Pool holds the restrictions of some Nodes. A nil field keeps the cluster's.
type Pool struct {
	NodeSelector  map[string]string `json:"nodeSelector"`
	MaxLabels     *int              `json:"maxLabels"`
	AllowedLabels []string          `json:"allowedLabels"`
}

// Proof configures the dry runs that test the admission policy.
type Proof struct {
	Interval metav1.Duration `json:"interval"`
	// Strict refuses writes unless the policy is known to be enforced.
	Strict bool `json:"strict"`
}

// Mounts configures the protection of labels that mounts depend on.
type Mounts struct {
	Repair bool `json:"repair"`
}

// StartupTaint names the taint to remove once the driver has registered.
type StartupTaint struct {
	Key string `json:"key"`
}

// Default returns the settings for Fluid. A test holds them equal to the chart's.
func Default() Settings {
	const fusePrefix, sessionManager = "fluid.io/f-", "fluid.io/efc-sessmgr"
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
