package scan

import (
	"fmt"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// DraftValues returns the values for a release, with an entry in audit for each DaemonSet that the policies could
// restrict and do not yet. It never takes anything out of enforce. The notes are for the user.
//
// Before the first install, release is the zero value. If file is nil, the draft starts from the values that the
// release has recorded.
func DraftValues(
	s snapshot.Snapshot, v verdict.Verdict, release installed.Release, file *values.File, location values.Location,
) (draft *values.File, notes []string, err error) {
	recorded, err := recordedValues(release, location)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case file != nil:
		draft = file
	case recorded != nil:
		draft = recorded
	case release.Exists():
		return nil, nil, notRecorded(release, "its values")
	default:
		if draft, err = values.New(location); err != nil {
			return nil, nil, err
		}
	}

	p := planner{snapshot: s, verdict: v, release: release, given: draft.Given, hasUserFile: file != nil}
	p.advisor = fixes.NewAdvisor(s, v)
	p.isFirstDraft = !release.Exists() && draft.IsEmpty()
	if recorded != nil {
		p.recorded = &recorded.Given
	}
	plan, err := p.plan()
	if err != nil {
		return nil, nil, err
	}
	plan.apply(draft, recorded)
	return draft, plan.notes, nil
}

// recordedValues returns nil if there is no release, or if it has recorded no values.
func recordedValues(release installed.Release, location values.Location) (*values.File, error) {
	if release.Values() == "" {
		return nil, nil
	}
	return values.FromRecord(release.Values(), location.Key())
}

func notRecorded(release installed.Release, what string) error {
	return fmt.Errorf("release %[1]s has not recorded %[2]s. Run `helm get values %[1]s --namespace %[3]s`, "+
		"save the output in a file, and pass that file with --values", release.Name, what, release.Namespace)
}

// apply makes the planned edits. The recorded values are nil unless the plan copies from them.
func (p plan) apply(file, recorded *values.File) {
	if p.disablesDriver {
		file.SetFlag(false, "driver", "enabled")
		file.Comment([]string{"No sidecar runs until you enable the driver, for Fluid or another CSI plugin."}, "driver")
	}
	if who := p.fluidAccount; who != nil {
		file.SetText(installed.PolicyOnlyMode, "mode")
		file.SetFlag(true, "driver", "enabled")
		file.SetText(installed.Audit, "driver", "action")
		file.SetText(who.Namespace, "driver", "serviceAccount", "namespace")
		file.SetText(who.Name, "driver", "serviceAccount", "name")
		file.Comment([]string{"Fluid's CSI plugin patches Nodes with its own service account."}, "driver")
	}
	for _, agent := range p.keptAgents {
		file.CopyAgent(recorded, agent.key, agent.account)
	}
	for _, agent := range p.newAgents {
		key := file.AddAgent("", agent.entry, agent.comments)
		objectFixes{key: key, fixes: agent.fixes}.apply(file)
	}
	for _, added := range p.objectFixes {
		added.apply(file)
	}
	if p.unlisted.action != "" {
		file.SetText(p.unlisted.action, "unlisted", "action")
		file.Append(p.unlisted.except, nil, "unlisted", "except")
	}
	if p.unlisted.isNew {
		file.Comment([]string{
			"This restricts writes to Node objects by every pod whose service account is not listed in agents.",
			"The service accounts under except are exempt, and may write any Node.",
		}, "unlisted")
	}
}
