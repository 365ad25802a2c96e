package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
	"github.com/nodeward/nodeward/internal/settings"
)

// facts are what has been read of the cluster and of one release. No check changes them.
type facts struct {
	Options
	client  cluster.Client
	cluster snapshot.Cluster
	// nodes are those that run Linux.
	nodes   []cluster.Node
	release installed.Release
	fleet   fleet.Fleet

	// verdict is that of `scan`, with what other authorizers add. reviewsErr says why those could not be asked.
	verdict    verdict.Verdict
	reviewsErr error
}

// gather returns the facts of each chosen release, or enters into the report why there are none.
func gather(ctx context.Context, client cluster.Client, options Options, report *Report) (all []facts) {
	stop := func(check string, why Finding) []facts {
		report.add(check, "", []Finding{why}, nil)
		return nil
	}
	f := facts{Options: options, client: client}
	var err error
	if f.cluster, err = snapshot.FromCluster(ctx, client, options.DaemonSet); f.cluster.PoliciesErr != nil && options.Stage != PreInstall {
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
		return stop("installation", fail(err.Error(), "install the chart; before that, use `nodeward check --pre`"))
	case err != nil:
		return stop("installation", fail(err.Error(), "choose one with --namespace or --release"))
	}
	for _, f.release = range chosen {
		f.fleet = f.cluster.Fleets[f.release.Enforcing.Name]
		all = append(all, f)
	}
	return all
}

// judge asks, of each account on a node to which RBAC gives no write of Nodes, whether another authorizer does.
// A yes joins the snapshot as one more right, so it can only make the verdict worse.
func (f *facts) judge(ctx context.Context) (err error) {
	if f.verdict, err = verdict.Judge(f.cluster.Snapshot); err != nil {
		return err
	}
	asked := slices.DeleteFunc(f.verdict.All(), func(a verdict.Account) bool { return !a.DaemonSet && !a.Named || len(a.Writes) > 0 })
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
		f.verdict, err = verdict.Judge(f.cluster.Snapshot)
	}
	return err
}

// driverAccounts returns those that the chart names for the driver, and those that have its pods or its grants.
func (f facts) driverAccounts() []cluster.Account {
	if f.release.NoDriver || f.Stage == PreInstall {
		return nil
	}
	accounts := slices.Concat(
		[]cluster.Account{f.release.DriverAccount, f.servingAccount()},
		fleet.Accounts(slices.Concat(f.fleet.Own, f.fleet.Plugins)))
	for _, binding := range f.release.NodeBindings() {
		accounts = append(accounts, f.cluster.Roles.BoundBy(binding)...)
	}
	return slices.Compact(slices.SortedFunc(slices.Values(accounts), cluster.Account.Compare))
}

// servingAccount is the one that writes the driver's labels, wherever its DaemonSet has been moved.
func (f facts) servingAccount() cluster.Account {
	if len(f.fleet.Own) > 0 {
		return cluster.AccountOf(f.fleet.Own[0].Namespace, f.fleet.Own[0].Spec.Template.Spec)
	}
	return f.release.ServingAccount()
}

func (f facts) mayPatchNodes(who cluster.Account) bool {
	return slices.Contains(f.verdict.Of(who).Writes, rbac.PatchNodes())
}

func (f facts) installation(context.Context) ([]Finding, error) {
	r := f.release
	mode := "in " + r.Mode + " mode"
	if r.NoDriver {
		mode = "with no driver"
	}
	findings := []Finding{pass(fmt.Sprintf("policy %s, of release %s in namespace %s, %s", r.Enforcing.Name, r.Name, r.Namespace, mode))}
	if r.AuditOnly {
		findings = append(findings, warn("auditOnly is on, so no agent or unlisted account is confined", "once the incident is over, "+setValues("auditOnly=false")))
	}
	if own := f.cluster.Chart.AppVersion; own != r.Version() {
		findings = append(findings, info(fmt.Sprintf("the chart is release %s, and this command is %s", r.Version(), own)))
	}
	return findings, nil
}

func (f facts) workloads(context.Context) ([]Finding, error) {
	nodes := fmt.Sprintf("the cluster has %d Linux Nodes", len(f.nodes))
	var names []string
	for _, set := range f.fleet.Plugins {
		names = append(names, set.String())
	}
	switch {
	case f.release.NoDriver:
		return []Finding{pass(nodes + ", and the release has no driver")}, nil
	case len(names) == 0:
		return []Finding{warn("found no CSI DaemonSet "+f.DaemonSet+", so the driver's side is not checked",
			"install the driver, or name its DaemonSet with --daemonset; on a cluster without one, set the chart's driver.enabled=false")}, nil
	}
	return []Finding{pass(nodes+", and the driver runs as DaemonSet ", names...)}, nil
}
