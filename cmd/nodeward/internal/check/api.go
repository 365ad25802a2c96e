package check

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/internal/kube"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/version"
)

// checkManager marks this command's dry runs in the audit log.
const checkManager = "nodeward-check"

// api speaks plain JSON, which needs no clientset.
type api struct {
	*rest.RESTClient
	config *rest.Config
}

func newAPI(config *rest.Config) (api, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = checkManager + "/" + version.String()
	config.ContentType = runtime.ContentTypeJSON
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	config.WarningHandler = rest.NoWarnings{}
	client, err := kube.NewClient(config)
	return api{RESTClient: client, config: config}, err
}

// as impersonates the user. The added group takes RBAC out of the way, so that
// what answers is admission, which exempts no group.
func (a api) as(user rest.ImpersonationConfig) (api, error) {
	config := rest.CopyConfig(a.config)
	config.Impersonate = user
	config.Impersonate.Groups = append([]string{"system:masters"}, user.Groups...)
	return newAPI(config)
}

// podOf is the user of the account's pod on a node, or on none.
func podOf(who account, node string) rest.ImpersonationConfig {
	user := rest.ImpersonationConfig{UserName: who.username(), Groups: who.groups()}
	if node != "" {
		user.Extra = map[string][]string{policy.NodeNameExtra: {node}}
	}
	return user
}

func dryRun(req *rest.Request) *rest.Request {
	return req.Param("dryRun", metav1.DryRunAll).Param("fieldManager", checkManager)
}

func decode[T any](ctx context.Context, req *rest.Request) (value T, err error) {
	result := req.Do(ctx)
	if err := result.Error(); err != nil {
		return value, err
	}
	body, _ := result.Raw() // Its error is the one above.
	err = json.Unmarshal(body, &value)
	return value, err
}

func post[T any](ctx context.Context, req *rest.Request, object T) (T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return object, err
	}
	return decode[T](ctx, req.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}

// list reads a collection in pages. query holds names and values in turn.
func list[T any](ctx context.Context, a api, path string, query ...string) ([]T, error) {
	type page struct {
		Metadata metav1.ListMeta
		Items    []T
	}
	var all []T
	for next := ""; ; {
		req := a.Get().AbsPath(path).Param("limit", "500").Param("continue", next)
		for i := 0; i < len(query); i += 2 {
			req = req.Param(query[i], query[i+1])
		}
		p, err := decode[page](ctx, req)
		all, next = append(all, p.Items...), p.Metadata.Continue
		if err != nil || next == "" {
			return all, err
		}
	}
}
