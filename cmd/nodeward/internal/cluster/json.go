package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The forms that EachJSON can ask for.
const (
	Whole = "application/json"
	// MetadataOnly has no fallback, so the API server never sends more.
	MetadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// EachJSON is Each for a collection whose type the client does not know.
func EachJSON[T any](ctx context.Context, c Client, collection, form string, options metav1.ListOptions, visit func(T)) error {
	for options.Limit = 500; ; {
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		result := c.list(collection, options).SetHeader("Accept", form).Do(ctx)
		body, _ := result.Raw() // Error has the API server's own message.
		err := result.Error()
		if err == nil {
			err = json.Unmarshal(body, &page)
		}
		if err != nil {
			return fmt.Errorf("list %s: %w", path.Base(collection), err)
		}
		for _, item := range page.Items {
			visit(item)
		}
		if options.Continue = page.Metadata.Continue; options.Continue == "" {
			return nil
		}
	}
}
