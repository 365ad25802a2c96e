package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
	"github.com/nodeward/nodeward/internal/settings"
)

// facts are what has been read about the cluster and about one release. No check changes them.
type facts struct {
	Options
	client  cluster.Client
	cluster snapshot.Cluster
	// nodes are the Nodes that run Linux.
	nodes   []cluster.Node
	release installed.Release
	fleet   fleet.Fleet

	// verdict is the result of `scan`, together with what authorizers other than RBAC allow. reviewsErr is set if
	// those authorizers could not be asked.
	verdict    verdict.Verdict
	reviewsErr error
}

// gather returns the facts for each chosen release. If there are none, it adds the reason to the report.
func gather(ctx context.Context, client cluster.Client, options Options, report *Report) (all []facts) {
	stop := func(check string, why Finding) []facts {
		report.add(check, "", []Finding{why}, nil)
		return nil
	}
	f := facts{Options: options, client: client}
	var err error
	f.cluster, err = snapshot.FromCluster(ctx, client, options.DaemonSet)
	if f.cluster.PoliciesErr != nil && options.Stage != PreInstall {
		return stop("installation", unreadable(f.cluster.PoliciesErr))
	}
	if err == nil {
		f.nodes, err = f.cluster.ReadNodes(ctx, client)
	}
	if err == nil {
		err = f.judge(ctx)
	}
	if err != nil {
		return stop("workloads", unreadable(err))
	}
	if options.Stage == PreInstall {
		f.release.Settings = settings.Default()
		f.fleet = fleet.Of(f.release, f.cluster.Releases, f.cluster.DaemonSets, options.DaemonSet)
		return []facts{f}
	}
	chosen, err := options.Of(f.cluster.Releases, f.cluster.DaemonSets)
	switch {
	case errors.Is(err, installed.ErrNone):
		return stop("installation", fail(err.Error()+".",
			"Install nodeward's chart. To see whether the cluster is ready for that, run: `nodeward check --pre`"))
	case err != nil:
		return stop("installation", fail(console.Sentence(err.Error()),
			"Choose one of those releases with --namespace or --release."))
	}
	for _, f.release = range chosen {
		f.fleet = f.cluster.Fleets[f.release.Enforcing.Name]
		all = append(all, f)
	}
	return all
}

// judge works out what each service account can do. Where RBAC gives a node's service account no way to write Nodes,
// it asks the API server whether another authorizer does. A yes is added as one more permission, so it can only make
// the result worse.
func (f *facts) judge(ctx context.Context) (err error) {
	gate := verdict.GateOfReleases(f.cluster.Snapshot, time.Now())
	if f.verdict, err = verdict.Judge(f.cluster.Snapshot, gate); err != nil {
		return err
	}
	asked := slices.DeleteFunc(f.verdict.All(), func(a verdict.Account) bool {
		isRelevant := a.HasDaemonSet() || a.IsListed
		return !isRelevant || len(a.NodeWrites) > 0
	})
	allowed := make([]bool, len(asked))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(8)
	for i, a := range asked {
		reviews.Go(func() (err error) {
			allowed[i], err = f.mayPatchNodesAs(ctx, a.Username(), a.Groups())
			return err
		})
	}
	f.reviewsErr = reviews.Wait()
	for i, a := range asked {
		if allowed[i] {
			f.cluster.Roles.AddAuthorized(a.Account, rbac.PatchNodes())
		}
	}
	if slices.Contains(allowed, true) {
		f.verdict, err = verdict.Judge(f.cluster.Snapshot, gate)
	}
	return err
}

// driverAccounts returns the service accounts that the values list for the CSI driver, that its pods or nodeward's run
// as, or that the chart's bindings grant permissions on Nodes.
func (f facts) driverAccounts() []serviceaccount.Account {
	if f.release.NoDriver || f.Stage == PreInstall {
		return nil
	}
	accounts := slices.Concat(
		[]serviceaccount.Account{f.release.DriverAccount, f.servingAccount()},
		f.fleet.Accounts())
	for _, binding := range f.release.NodeBindings() {
		accounts = append(accounts, f.cluster.Roles.BoundBy(binding)...)
	}
	return slices.Compact(slices.SortedFunc(slices.Values(accounts), serviceaccount.Account.Compare))
}

// servingAccount returns the service account that writes the driver's labels, even if its DaemonSet has been moved to
// another namespace.
func (f facts) servingAccount() serviceaccount.Account {
	if len(f.fleet.Own) > 0 {
		return serviceaccount.OfPod(f.fleet.Own[0].Namespace, f.fleet.Own[0].Spec.Template.Spec)
	}
	return f.release.ServingAccount()
}

func (f facts) mayPatchNodes(who serviceaccount.Account) bool {
	return slices.Contains(f.verdict.Of(who).NodeWrites, rbac.PatchNodes())
}

func (f facts) installation(context.Context) ([]Finding, error) {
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
	if own := f.cluster.Chart.AppVersion; own != r.Version() {
		findings = append(findings, info(
			fmt.Sprintf("The installed chart has version %s, and this command has version %s.", r.Version(), own),
			"Nothing is needed, unless a finding below asks for the same version."))
	}
	return findings, nil
}

func (f facts) workloads(context.Context) ([]Finding, error) {
	nodes := "The cluster has " + console.Count(len(f.nodes), "Linux Node") + "."
	var names []string
	for _, set := range f.fleet.Plugins {
		names = append(names, set.String())
	}
	switch {
	case f.release.NoDriver:
		return []Finding{pass(nodes + " The release serves no CSI driver.")}, nil
	case len(names) == 0:
		return []Finding{warn(
			"The CSI plugin's DaemonSet "+f.DaemonSet+" was not found, so the CSI driver was not checked.",
			"Install the driver, or give the name of its DaemonSet with --daemonset. "+
				"If nodeward should serve no CSI driver, set driver.enabled=false in its Helm values.")}, nil
	}
	return []Finding{pass(nodes+" The CSI plugin runs as the DaemonSet ", names...)}, nil
}
