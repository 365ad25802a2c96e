package verdict

import (
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/hostpath"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/internal/settings"
)

// notesAbout returns what the user should know about a service account besides its findings. Each note says what to
// do, or that nothing is needed.
func (j judge) notesAbout(a Account) (notes []string) {
	use := j.useOf(a.Account)
	if use.SpreadOver > 0 && a.Reach != rbac.Node {
		notes = append(notes, fmt.Sprintf("No DaemonSet uses this service account, but its pods run on %d nodes, so it "+
			"is judged like one. If it is a controller's, run fewer of its pods, on nodes that you trust.", use.SpreadOver))
	}
	if a.Nodes == Enforced && !a.IsListed && len(j.unreadSecretsOf(a.Account)) > 0 {
		notes = append(notes, "It uses Secrets that were not read. If one contains a long-lived token, `unlisted` "+
			"does not restrict that token. To be sure, list the service account in agents.")
	}
	if a.IsFluid && a.Nodes == Unrestricted {
		notes = append(notes, "This is Fluid's CSI plugin. Restrict it with the chart's values under driver, and not "+
			"with an entry in agents.")
	}
	if a.IsShared() && a.Reach != rbac.Node {
		notes = append(notes, "A DaemonSet shares this service account with other workloads, so their permissions "+
			"are on every node. Give each workload a service account of its own.")
	}
	if len(j.tokenMountedBy[a.Account]) > 0 {
		notes = append(notes, "A DaemonSet uses a Secret that contains a long-lived token of this service account. "+
			"Give the pods projected tokens instead, and delete the Secret.")
	}
	return append(notes, j.kubeletCredentialNote(use)...)
}

// kubeletCredentialNote says if the DaemonSets can read the kubelet's credential. That does not affect the reach,
// because the credential allows no more than the kubelet is allowed.
func (j judge) kubeletCredentialNote(use *snapshot.Use) []string {
	var paths []string
	for path := range use.HostPaths {
		overlaps := func(file string) bool { return hostpath.Overlap(file, path) }
		if slices.ContainsFunc(hostpath.KubeletCredentials(), overlaps) {
			paths = append(paths, path)
		}
	}
	// Fluid's own settings say where the credential is, even in an unusual place.
	fluidUsesKubeconfig := false
	for path, isKubeconfig := range use.FluidPaths {
		if !j.isInStateDir(path) {
			paths = append(paths, path)
			fluidUsesKubeconfig = fluidUsesKubeconfig || isKubeconfig
		}
	}
	if len(paths) == 0 {
		return nil
	}
	advice := "Nothing is needed: that gives an attacker only what the node's own kubelet may do."
	if fluidUsesKubeconfig {
		advice = "Move Fluid to nodeward, so that it stops using them. nodeward's sidecar mode also removes the mount."
	} else if use.IsFluid {
		advice = "To remove that mount, use nodeward's sidecar mode."
	}
	return []string{"Its pods mount " + console.All(paths) + " from the host, so they can read the kubelet's " +
		"kubeconfig or keys. " + advice}
}

func (j judge) isInStateDir(path string) bool {
	return hostpath.Within(path, settings.DefaultStateDir) ||
		slices.ContainsFunc(j.Releases, func(r installed.Release) bool { return hostpath.Within(path, r.StateDir) })
}

// unreadSecretsOf returns the Secrets that the service account's DaemonSets use, and that may contain a token.
func (j judge) unreadSecretsOf(who serviceaccount.Account) (names []string) {
	if j.HasAllTokens {
		return nil
	}
	for name := range j.useOf(who).Secrets {
		if _, wasRead := j.Secrets[secretName(who, name)]; !wasRead {
			names = append(names, secretName(who, name).String())
		}
	}
	return names
}

func (j judge) unreadSecretsNote() []string {
	var names []string
	for who := range j.Uses {
		names = append(names, j.unreadSecretsOf(who)...)
	}
	if len(names) == 0 {
		return nil
	}
	return []string{"DaemonSets use Secrets that were not read: " + console.Some(names) + ". " +
		"Nothing is needed, unless one of them contains a service account token. To have that checked, " +
		"add the Secrets to the input, or scan the cluster as a user who may list Secrets."}
}
