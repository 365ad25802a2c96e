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
	format := newChoice("text", "json")
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the sidecar",
		Long: `Run the sidecar, which changes the labels of its own Node on behalf of a CSI plugin. It serves a
generated kubeconfig for Fluid, and gRPC on a unix socket for other drivers.`,
		Args: cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			if os.Getenv("GOGC") == "" {
				// The heap is small, so collecting sooner costs little and saves memory on every node.
				debug.SetGCPercent(40)
			}
			// gRPC's default buffer pool uses a whole MiB for each response over 32 KiB.
			experimental.SetDefaultBufferPool(mem.NopBufferPool{})
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			if format.value != "json" {
				return sidecar.Run(ctx, config)
			}
			// The handler accepts every level, because klog has already filtered the records by -v.
			everything := &slog.HandlerOptions{Level: slog.Level(math.MinInt)}
			klog.SetLogger(logr.FromSlogHandler(slog.NewJSONHandler(command.ErrOrStderr(), everything)))
			if err := sidecar.Run(ctx, config); err != nil {
				klog.ErrorS(err, "The sidecar has stopped because of an error")
				return failure{error: err, logged: true}
			}
			return nil
		}),
	}
	flags := command.Flags()
	addIdentityFlags(flags, &config)
	flags.StringVar(&config.StateDir, "state-dir", settings.DefaultStateDir,
		"the directory for the generated kubeconfig and the socket; it must be emptied at boot")
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:9741",
		"the HOST:PORT to serve the generated kubeconfig's requests on")
	flags.StringVar(&config.HTTPEndpoint, "http-endpoint", "",
		"the HOST:PORT for /healthz, /readyz and /metrics (default: not served)")
	flags.StringVar(&config.KubeletDir, "kubelet-dir", "",
		"the kubelet's directory as this process sees it (default: the mount table is not read)")
	flags.Var(format, "logging-format", "log format")

	logging := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logging)
	flags.AddGoFlagSet(logging)
	// Hide klog's other flags. They configure log files, which a container does not need.
	logging.VisitAll(func(f *flag.Flag) { flags.Lookup(f.Name).Hidden = f.Name != "v" && f.Name != "vmodule" })
	return command
}

func addIdentityFlags(flags *pflag.FlagSet, config *sidecar.Config) {
	flags.StringVar(&config.Kubeconfig, "kubeconfig", "",
		"a kubeconfig with a token that is bound to a node (default: the pod's own token)")
	flags.StringVar(&config.NodeName, "node-name", "", "the node that the token must be bound to (default: any)")
	flags.StringVar(&config.SettingsFile, "settings", "", "the chart's settings file (default: the settings for Fluid)")
}
