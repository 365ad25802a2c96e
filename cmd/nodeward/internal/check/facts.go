package check

import (
	"context"
	"errors"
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

// maxParallelReviews limits the SubjectAccessReviews that are in flight at once.
const maxParallelReviews = 8

// facts are what has been read about the cluster and about one release. No check changes them.
type facts struct {
	options Options
	cluster snapshot.Cluster
	// nodes are the Nodes that run Linux.
	nodes []cluster.Node
	// verdict is the result of `scan`, together with what authorizers other than RBAC allow.
	verdict verdict.Verdict
	// reviewsErr is set if the authorizers other than RBAC could not be asked.
	reviewsErr error

	// release has only the default settings in the stage PreInstall.
	release installed.Release
	// fleet contains the release's DaemonSets and their pods.
	fleet fleet.Fleet
}

// obstacle is a failure that leaves no facts to check. The report shows it as a finding of the named check.
type obstacle struct {
	check   string
	finding Finding
}

// gather returns either the facts for each chosen release, or an obstacle.
func gather(ctx context.Context, client cluster.Client, options Options) ([]facts, *obstacle) {
	f := facts{options: options}
	var err error
	f.cluster, err = snapshot.FromCluster(ctx, client, options.DaemonSet)
	if f.cluster.PoliciesErr != nil && options.Stage != PreInstall {
		return nil, &obstacle{check: installationCheck, finding: unreadable(f.cluster.PoliciesErr)}
	}
	if err == nil {
		f.nodes, err = f.cluster.ReadNodes(ctx, client)
	}
	if err == nil {
		err = f.addVerdict(ctx, client)
	}
	if err != nil {
		return nil, &obstacle{check: workloadsCheck, finding: unreadable(err)}
	}
	return forEachRelease(f)
}

// forEachRelease takes the facts about the cluster, and returns a copy for each release that the options choose.
func forEachRelease(f facts) ([]facts, *obstacle) {
	if f.options.Stage == PreInstall {
		f.release.Settings = settings.Default()
		f.fleet = fleet.Of(f.release, f.cluster.Releases, f.cluster.DaemonSets, f.options.DaemonSet)
		return []facts{f}, nil
	}
	chosen, err := f.options.Choice.Of(f.cluster.Releases, f.cluster.DaemonSets)
	if err != nil {
		return nil, &obstacle{check: installationCheck, finding: noRelease(err)}
	}
	var all []facts
	for _, release := range chosen {
		f.release = release
		f.fleet = f.cluster.Fleets[release.Enforcing.Name]
		all = append(all, f)
	}
	return all, nil
}

func noRelease(err error) Finding {
	if errors.Is(err, installed.ErrNone) {
		return fail(err.Error()+".",
			"Install nodeward's chart. To see whether the cluster is ready for that, run: `nodeward check --pre`")
	}
	return fail(console.Sentence(err.Error()), "Choose one of those releases with --namespace or --release.")
}

// addVerdict works out what each service account can do. Where RBAC gives a node's service account no way to write
// Nodes, it asks the API server whether another authorizer does. A yes is added as one more permission, so it can only
// make the verdict worse.
func (f *facts) addVerdict(ctx context.Context, client cluster.Client) (err error) {
	gate := verdict.GateOfReleases(f.cluster.Snapshot, time.Now())
	if f.verdict, err = verdict.Judge(f.cluster.Snapshot, gate); err != nil {
		return err
	}
	var withoutNodeWrites []serviceaccount.Account
	for _, a := range f.verdict.All() {
		if isOnNodesOrListed(a) && len(a.NodeWrites) == 0 {
			withoutNodeWrites = append(withoutNodeWrites, a.Account)
		}
	}
	authorized, reviewsErr := whoMayPatchNodes(ctx, client, withoutNodeWrites)
	f.reviewsErr = reviewsErr
	if len(authorized) == 0 {
		return nil
	}
	for _, who := range authorized {
		f.cluster.Roles.AddAuthorized(who, rbac.PatchNodes())
	}
	f.verdict, err = verdict.Judge(f.cluster.Snapshot, gate)
	return err
}

// isOnNodesOrListed is true for the service accounts that the checks care about: those whose token is on every node,
// and those that a release's values list.
func isOnNodesOrListed(a verdict.Account) bool { return a.HasDaemonSet() || a.IsListed }

// whoMayPatchNodes asks the API server about each service account. If a review fails, it returns the error together
// with the service accounts that the other reviews have found.
func whoMayPatchNodes(
	ctx context.Context, client cluster.Client, accounts []serviceaccount.Account,
) (authorized []serviceaccount.Account, err error) {
	isAllowed := make([]bool, len(accounts))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(maxParallelReviews)
	for i, who := range accounts {
		reviews.Go(func() (err error) {
			isAllowed[i], err = client.MayPatchNodes(ctx, who.Username(), who.Groups())
			return err
		})
	}
	err = reviews.Wait()
	for i, who := range accounts {
		if isAllowed[i] {
			authorized = append(authorized, who)
		}
	}
	return authorized, err
}

// driverAccounts returns the service accounts that the values list for the CSI driver, that its pods or nodeward's run
// as, or that the chart's bindings grant permissions on Nodes.
func (f facts) driverAccounts() []serviceaccount.Account {
	if f.release.NoDriver || f.options.Stage == PreInstall {
		return nil
	}
	accounts := append(f.fleet.Accounts(), f.release.DriverAccount, f.runningAccount())
	for _, binding := range f.release.NodeBindings() {
		accounts = append(accounts, f.cluster.Roles.BoundBy(binding)...)
	}
	slices.SortFunc(accounts, serviceaccount.Account.Compare)
	return slices.Compact(accounts)
}

// runningAccount returns the service account that really writes the driver's labels. It differs from the release's
// ServingAccount if Kustomize has moved the DaemonSet to another namespace.
func (f facts) runningAccount() serviceaccount.Account {
	if len(f.fleet.Own) > 0 {
		return serviceaccount.OfPod(f.fleet.Own[0].Namespace, f.fleet.Own[0].Spec.Template.Spec)
	}
	return f.release.ServingAccount()
}

// nodeWrites returns the requests that change Nodes and that the service account is authorized to send.
func (f facts) nodeWrites(who serviceaccount.Account) []rbac.Request {
	return f.verdict.Of(who).NodeWrites
}

func (f facts) mayPatchNodes(who serviceaccount.Account) bool {
	return slices.Contains(f.nodeWrites(who), rbac.PatchNodes())
}

// wayToEditNodes returns a patch or an update of Nodes that the service account is authorized to send, if there is one.
func (f facts) wayToEditNodes(who serviceaccount.Account) (how rbac.Request, found bool) {
	for _, request := range f.nodeWrites(who) {
		if request.Verb == "patch" || request.Verb == "update" {
			return request, true
		}
	}
	return rbac.Request{}, false
}
