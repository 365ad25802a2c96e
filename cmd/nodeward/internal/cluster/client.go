// Package cluster is the client through which the commands talk to the API server.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // Supports the same auth-providers as kubectl.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/nodeward/nodeward/internal/kube"
	"github.com/nodeward/nodeward/internal/version"
)

// ReadRoleFix says what to do when the API server refuses a read.
const ReadRoleFix = "Ask a cluster administrator to bind you to the role in extras/reader.yaml, " +
	"a file that `nodeward chart` writes."

// Client is a plain REST client, because a clientset would double the size of the binary that runs on every node.
type Client struct {
	*rest.RESTClient
	config *rest.Config
	// Progress receives a description of the current step, to show to the user.
	Progress func(string)
}

// NewClient returns a client that names the command in its User-Agent.
func NewClient(config *rest.Config, command string, progress func(string)) (Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "nodeward-" + command + "/" + version.String()
	config.ContentType = runtime.ContentTypeJSON
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	config.WarningHandler = rest.NoWarnings{}
	return newClient(config, progress)
}

func newClient(config *rest.Config, progress func(string)) (Client, error) {
	client, err := kube.NewClient(config,
		admissionv1.AddToScheme, appsv1.AddToScheme, authenticationv1.AddToScheme,
		authorizationv1.AddToScheme, batchv1.AddToScheme, rbacv1.AddToScheme)
	return Client{RESTClient: client, config: config, Progress: progress}, err
}

// list builds the request for one page of a collection.
func (c Client) list(collection string, options metav1.ListOptions) *rest.Request {
	return c.Get().AbsPath(collection).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// Each calls visit for every object of a collection, such as /api/v1/pods. It reads one page at a time, so that only
// what visit keeps stays in memory.
func Each[T runtime.Object](
	ctx context.Context, c Client, collection string, options metav1.ListOptions, visit func(T),
) error {
	name := path.Base(collection)
	seen := 0
	pages := pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		return c.list(collection, page).Do(ctx).Get()
	})
	pages.PageBufferSize = 0
	err := pages.EachListItem(ctx, options, func(object runtime.Object) error {
		item, ok := object.(T)
		if !ok {
			return fmt.Errorf("the API server sent a %T", object)
		}
		seen++
		c.Progress(fmt.Sprintf("reading %s: %d", name, seen))
		visit(item)
		return nil
	})
	if err != nil {
		return fmt.Errorf("list %s: %w", name, err)
	}
	return nil
}

// Create posts the object, and overwrites it with the API server's response.
func Create(ctx context.Context, request *rest.Request, object runtime.Object) error {
	return request.Body(object).Do(ctx).Into(object)
}
