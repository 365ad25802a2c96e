package check

import (
	"fmt"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// checkInstallation says which release the following findings are about. If there is no release, gather reports that.
func checkInstallation(f facts) []Finding {
	r := f.release
	mode := "It is in " + r.Mode + " mode."
	if r.NoDriver {
		mode = "It serves no CSI driver."
	}
	findings := []Finding{pass(fmt.Sprintf(
		"The release %s is installed in namespace %s, with the admission policy %s. %s",
		r.Name, r.Namespace, r.Enforcing.Name, mode))}
	if r.AuditOnly {
		findings = append(findings, warn(
			"The value auditOnly is true, so no agent and no unlisted service account is restricted.",
			setValues("auditOnly=false")+" Do that once the incident is over."))
	}
	if ownVersion := f.cluster.Chart.AppVersion; ownVersion != r.Version() {
		findings = append(findings, info(
			"The installed chart has version "+r.Version()+", and this command has version "+ownVersion+".",
			"Nothing is needed, unless a finding below asks for the same version."))
	}
	return findings
}

// checkWorkloads says which Nodes and DaemonSets the other checks look at, and warns if the CSI plugin is missing.
func checkWorkloads(f facts) []Finding {
	nodes := "The cluster has " + console.Count(len(f.nodes), "Linux Node") + "."
	if f.release.NoDriver {
		return []Finding{pass(nodes + " The release serves no CSI driver.")}
	}
	if len(f.fleet.Plugins) == 0 {
		return []Finding{warn(
			"The CSI plugin's DaemonSet "+f.options.DaemonSet+" was not found, so the CSI driver was not checked.",
			"Install the driver, or give the name of its DaemonSet with --daemonset. "+
				"If nodeward should serve no CSI driver, set driver.enabled=false in its Helm values.")}
	}
	var names []string
	for _, set := range f.fleet.Plugins {
		names = append(names, set.String())
	}
	return []Finding{pass(nodes+" The CSI plugin runs as the DaemonSet ", names...)}
}
