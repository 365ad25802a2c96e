package main

import (
	"flag"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar"
)

func newServe() *cobra.Command {
	var config sidecar.Config
	format := textOrJSON()
	command := &cobra.Command{
		Use:   "serve",
		Short: "Label this node's Node for a CSI driver",
		Args:  cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			if os.Getenv("GOGC") == "" {
				// The heap is small, so collecting sooner costs little and saves memory on every node.
				debug.SetGCPercent(40)
			}
			// gRPC's own pool takes a whole MiB for each answer over 32 KiB.
			experimental.SetDefaultBufferPool(mem.NopBufferPool{})
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			if format.value != "json" {
				return sidecar.Run(ctx, config)
			}
			// klog has applied -v by the time that a record arrives here.
			everything := &slog.HandlerOptions{Level: slog.Level(math.MinInt)}
			klog.SetLogger(logr.FromSlogHandler(slog.NewJSONHandler(command.ErrOrStderr(), everything)))
			if err := sidecar.Run(ctx, config); err != nil {
				klog.ErrorS(err, "Cannot serve")
				return failure{error: err, logged: true}
			}
			return nil
		}),
	}
	flags := command.Flags()
	addIdentityFlags(flags, &config)
	flags.StringVar(&config.StateDir, "state-dir", settings.DefaultStateDir, "directory for kubeconfig and nodeward.sock; it must be emptied at boot")
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:9741", "HOST:PORT that the generated kubeconfig points at")
	flags.StringVar(&config.HTTPEndpoint, "http-endpoint", "", "HOST:PORT for /healthz, /readyz and /metrics (default: not served)")
	flags.StringVar(&config.KubeletDir, "kubelet-dir", "", "the kubelet's directory as this process sees it (default: mounts are not followed)")
	flags.Var(format, "logging-format", "log format")

	logging := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logging)
	flags.AddGoFlagSet(logging)
	// The others are about log files, which a container has no use for.
	logging.VisitAll(func(f *flag.Flag) { flags.Lookup(f.Name).Hidden = f.Name != "v" && f.Name != "vmodule" })
	return command
}

func addIdentityFlags(flags *pflag.FlagSet, config *sidecar.Config) {
	flags.StringVar(&config.Kubeconfig, "kubeconfig", "", "kubeconfig with a node-bound token (default: the pod's own token)")
	flags.StringVar(&config.NodeName, "node-name", "", "the node that the token must name (default: whichever it names)")
	flags.StringVar(&config.SettingsFile, "settings", "", "the chart's settings file (default: the settings for Fluid)")
}
