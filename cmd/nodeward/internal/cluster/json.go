package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// The forms that EachJSON can ask for.
const (
	// Whole asks for complete objects.
	Whole = "application/json"
	// MetadataOnly accepts no other form, so that the API server never sends more, such as a Secret's data.
	MetadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

const pageSize = 500

// EachJSON is Each for a collection whose type the client does not know. The form is Whole or MetadataOnly.
func EachJSON[T any](
	ctx context.Context, c Client, collection, form string, options metav1.ListOptions, visit func(T),
) error {
	options.Limit = pageSize
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		if err := getJSON(ctx, c.list(collection, options), form, &page); err != nil {
			return fmt.Errorf("list %s: %w", path.Base(collection), err)
		}
		for _, item := range page.Items {
			visit(item)
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		options.Continue = page.Metadata.Continue
	}
}

func getJSON[T any](ctx context.Context, request *rest.Request, form string, into *T) error {
	result := request.SetHeader("Accept", form).Do(ctx)
	body, _ := result.Raw() // result.Error is used instead, because it has the API server's own message.
	if err := result.Error(); err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
