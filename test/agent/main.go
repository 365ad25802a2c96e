// Command agent stands for a node agent that nodeward has no profile for. Twice a
// second it changes a label and a condition of its Node, and it exits at the first error. LABEL replaces that label's key.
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

func main() {
	fmt.Fprintln(os.Stderr, "agent:", run(context.Background(), os.Getenv("NODE_NAME")))
	os.Exit(1)
}

func run(ctx context.Context, node string) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	label := cmp.Or(os.Getenv("LABEL"), "tuner.example.com/round")
	client, err := kube.NewClient(config)
	patch := func(body string, subresource ...string) error {
		return client.Patch(types.StrategicMergePatchType).Resource("nodes").Name(node).SubResource(subresource...).Body([]byte(body)).Do(ctx).Error()
	}
	for round := 0; err == nil; round++ {
		time.Sleep(500 * time.Millisecond)
		if err = patch(fmt.Sprintf(`{"metadata":{"labels":{%q:"%d"}}}`, label, round)); err == nil {
			err = patch(fmt.Sprintf(`{"status":{"conditions":[{"type":"Tuned","status":"True","message":"round %d"}]}}`, round), "status")
		}
	}
	return err
}
