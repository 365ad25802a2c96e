// Command agent stands in for a node agent that nodeward has no profile for. Twice a second, it changes a label and a
// condition of its Node. It exits at the first error, so that a test can see any denial as a restart of the container.
//
// It reads two environment variables. NODE_NAME is the name of its Node, and LABEL optionally sets the label's key.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/internal/kube"
)

const (
	defaultLabel = "tuner.example.com/round"
	interval     = 500 * time.Millisecond

	labelPatch     = `{"metadata":{"labels":{%q:"%d"}}}`
	conditionPatch = `{"status":{"conditions":[{"type":"Tuned","status":"True","message":"round %d"}]}}`
)

func main() {
	err := run(context.Background(), os.Getenv("NODE_NAME"), cmp.Or(os.Getenv("LABEL"), defaultLabel))
	fmt.Fprintln(os.Stderr, "agent:", err)
	os.Exit(1)
}

// run returns only when something has failed.
func run(ctx context.Context, node, label string) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	patchNode := func(body []byte) *rest.Request {
		return client.Patch(types.StrategicMergePatchType).Resource("nodes").Name(node).Body(body)
	}
	for round := 0; ; round++ {
		time.Sleep(interval)
		setLabel := patchNode(fmt.Appendf(nil, labelPatch, label, round))
		if err := setLabel.Do(ctx).Error(); err != nil {
			return err
		}
		setCondition := patchNode(fmt.Appendf(nil, conditionPatch, round)).SubResource("status")
		if err := setCondition.Do(ctx).Error(); err != nil {
			return err
		}
	}
}
