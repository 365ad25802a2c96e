package serving

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhichConnectionIsClosedToMakeRoom(t *testing.T) {
	from := func(address string, reached progress) *connection {
		return &connection{address: address, reached: reached}
	}
	const none = -1
	cases := map[string]struct {
		oldestFirst []*connection
		// wantClosed is an index into oldestFirst.
		wantClosed int
	}{
		"the oldest of the address with the most connections": {
			oldestFirst: []*connection{
				from("10.0.0.1", connected),
				from("10.0.0.2", connected),
				from("10.0.0.2", connected),
			},
			wantClosed: 1,
		},
		"not a caller that has come further than a flood from its own address": {
			oldestFirst: []*connection{
				from("10.0.0.1", sending),
				from("10.0.0.1", connected),
				from("10.0.0.1", connected),
			},
			wantClosed: 1,
		},
		"not a new caller behind a flood that has come further": {
			oldestFirst: []*connection{
				from("10.0.0.1", sending),
				from("10.0.0.1", sending),
				from("10.0.0.1", connected),
			},
			wantClosed: 0,
		},
		"the oldest of all if the groups are equal": {
			oldestFirst: []*connection{
				from("10.0.0.1", sending),
				from("10.0.0.2", sending),
				from("10.0.0.3", sending),
			},
			wantClosed: 0,
		},
		"not an authenticated one, however many there are": {
			oldestFirst: []*connection{
				from("10.0.0.1", authenticated),
				from("10.0.0.1", authenticated),
				from("10.0.0.2", sending),
			},
			wantClosed: 2,
		},
		"none if all have authenticated": {
			oldestFirst: []*connection{
				from("10.0.0.1", authenticated),
			},
			wantClosed: none,
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.wantClosed, slices.Index(c.oldestFirst, nextToClose(c.oldestFirst)))
		})
	}
}
