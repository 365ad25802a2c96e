// Package labeler is the one way from any front to the writer.
package labeler

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/csi"
	"github.com/nodeward/nodeward/internal/rules"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/proof"
	"github.com/nodeward/nodeward/sidecar/internal/writer"
)

// Labeler judges a caller's change on its own, before it can join a batch.
type Labeler struct {
	Settings *settings.Live
	Prover   *proof.Prover
	Mounts   *csi.Mounts
	Writer   *writer.Writer
}

// Ready returns nil if changes are accepted, and else the reason.
func (l *Labeler) Ready() error {
	return l.Prover.Permit()
}

// Change sets labels, and removes those that map to nil unless keep, which may
// be nil, says otherwise. It returns nil once the API server has committed.
func (l *Labeler) Change(ctx context.Context, labels map[string]*string, keep func(key string) bool) error {
	if err := rules.New(l.Settings.Get()).Check(labels); err != nil {
		return err
	}
	if err := l.Ready(); err != nil {
		return err
	}
	var removals []string
	for key, value := range labels {
		if value == nil && (keep == nil || !keep(key)) {
			removals = append(removals, key)
		}
	}
	if err := l.refuseMounted(ctx, removals); err != nil {
		return err
	}
	return l.Writer.Apply(ctx, writer.Request{Changes: labels, Keep: keep})
}

func (l *Labeler) refuseMounted(ctx context.Context, removals []string) error {
	if len(removals) == 0 {
		return nil
	}
	usage, err := l.Mounts.Scan(ctx)
	for _, key := range removals {
		if pods := usage.Pods[key]; len(pods) > 0 {
			return status.Errorf(codes.FailedPrecondition, "label %s is in use by %s: it can go once the volume is unmounted", key, DescribePods(pods))
		}
	}
	return err
}

// DescribePods names pods by UID, and stays short enough for an Event.
func DescribePods(uids []string) string {
	const most = 10
	switch {
	case len(uids) == 1:
		return "pod " + uids[0]
	case len(uids) > most:
		return fmt.Sprintf("pods %s and %d more", strings.Join(uids[:most], ", "), len(uids)-most)
	}
	return "pods " + strings.Join(uids, ", ")
}
