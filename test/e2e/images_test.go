//go:build e2e

package e2e

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

const (
	imageRepository = "localhost/nodeward"
	driverImage     = "localhost/test-driver:e2e"
	// imageVersion is the chart's appVersion, and so its default tag.
	imageVersion = "v0.3.0"
)

// realFluid holds the opt-in variant's paths.
type realFluid struct{ chart, plugin, scripts, registrar, datasetController, thinController string }

func fluidFromEnvironment() realFluid {
	return realFluid{
		os.Getenv("NODEWARD_FLUID_CHART"), os.Getenv("NODEWARD_FLUID_CSI"), os.Getenv("NODEWARD_FLUID_SCRIPTS"), os.Getenv("NODEWARD_CSI_REGISTRAR"),
		os.Getenv("NODEWARD_FLUID_DATASET_CONTROLLER"), os.Getenv("NODEWARD_FLUID_THINRUNTIME_CONTROLLER"),
	}
}

// buildImages leaves an archive of each image in dir. No registry is asked.
func buildImages(t rig.T, dir string) {
	storage := rig.TempDir(t)
	buildah := func(args ...string) string {
		return rig.Run(t, "buildah", append([]string{"--root", storage, "--runroot", storage + "/run", "--storage-driver", "vfs"}, args...)...)
	}
	build := func(image string, args ...string) {
		buildah(append([]string{"build", "--isolation", "chroot", "--pull-never", "--tag", image}, args...)...)
	}
	export := func(image string) {
		buildah("push", image, "docker-archive:"+filepath.Join(dir, rig.Name("image")+".tar")+":"+image)
	}
	// layer builds an image from the files, which map a path to its source. A relative one is below /usr/local/bin.
	layer := func(image, from, steps string, files map[string]string) {
		context := rig.TempDir(t)
		for path, source := range files {
			if !filepath.IsAbs(path) {
				path = "/usr/local/bin/" + path
			}
			target := filepath.Join(context, "root", path)
			require.NoError(t, os.MkdirAll(filepath.Dir(target), 0o755))
			rig.Run(t, "cp", "--recursive", "--dereference", source, target)
		}
		rig.Run(t, "chmod", "--recursive", "755", filepath.Join(context, "root"))
		rig.Replace(t, filepath.Join(context, "Dockerfile"), []byte("FROM "+from+"\nCOPY root /\n"+steps))
		build(image, context)
	}

	layer("localhost/shell", "scratch", `
ENV PATH=/usr/local/bin:/bin:/go/root/bin GOPATH=/go GOCACHE=/go/cache GOPROXY=off GOFLAGS="-buildvcs=false `+os.Getenv("GOFLAGS")+`"
RUN ["/usr/local/bin/busybox", "sh", "-c", "busybox mkdir -p /bin /tmp /usr/bin && busybox --install -s /bin && ln -s /bin/env /usr/bin/env"]
`, map[string]string{"busybox": rig.Must(exec.LookPath("busybox"))(t)})

	// The project's own Dockerfile, with this machine's Go as the builder's.
	goEnv := strings.Fields(rig.Run(t, "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"))
	build(imageRepository+":"+imageVersion, "--build-arg", "BUILDER=localhost/shell", "--build-arg", "VERSION="+imageVersion,
		"--volume", goEnv[0]+":/go/root:ro", "--volume", goEnv[1]+":/go/pkg/mod:ro", "--volume", goEnv[2]+":/go/cache", rig.Root(t))
	export(imageRepository + ":" + imageVersion)

	// It also serves as the sandbox image, the FUSE daemon, the reader and the unknown agent.
	layer(driverImage, "localhost/shell", `CMD ["sleep", "1000000"]`,
		map[string]string{"driver": rig.Build(t, "./test/driver", false), "agent": rig.Build(t, "./test/agent", false)})
	export(driverImage)

	binaries := agentBinaries()
	for name, variable := range map[string]string{"fluent-bit": fluentBitVariable, "gfd": gfdVariable} {
		if program := os.Getenv(variable); program != "" {
			addWithLibraries(binaries, name, program)
		}
	}
	if len(binaries) > 0 {
		layer(agentsImage, "localhost/shell", "", binaries)
		export(agentsImage)
	}

	if fluid := fluidFromEnvironment(); fluid.chart != "" {
		require.NotContains(t, []string{fluid.plugin, fluid.scripts, fluid.registrar}, "", "set NODEWARD_FLUID_CSI, NODEWARD_FLUID_SCRIPTS and NODEWARD_CSI_REGISTRAR too")
		files := map[string]string{"fluid-csi": fluid.plugin, "registrar": fluid.registrar}
		for _, script := range rig.Must(filepath.Glob(filepath.Join(fluid.scripts, "*.sh")))(t) {
			files[filepath.Base(script)] = script
		}
		if fluid.datasetController != "" {
			maps.Copy(files, fluid.controllerFiles(t))
		}
		layer("localhost/fluid:e2e", "localhost/shell", `
RUN mkdir /srv && echo hello >/srv/hello
RUN printf '#!/bin/sh\nexec sh "$@"\n' >/bin/bash && chmod +x /bin/bash
ENTRYPOINT ["registrar"]
`, files)
		export("localhost/fluid:e2e")
	}
}

// controllerFiles returns what Fluid's controllers need, and bindfs as the FUSE daemon.
func (f realFluid) controllerFiles(t rig.T) map[string]string {
	require.NotEmpty(t, f.thinController, "set NODEWARD_FLUID_THINRUNTIME_CONTROLLER too")
	files := map[string]string{
		"dataset-controller": f.datasetController, "thinruntime-controller": f.thinController,
		"/charts/thin": filepath.Join(f.chart, "../../thin"),
	}
	for name, program := range map[string]string{"ddc-helm": rig.Tool(t, "helm", "3.19.0"), "bindfs": rig.Must(exec.LookPath("bindfs"))(t)} {
		addWithLibraries(files, name, program)
	}
	return files
}

// addWithLibraries adds a program to the files of an image, together with the shared libraries that it needs.
func addWithLibraries(files map[string]string, name, program string) {
	files[name] = program
	libraries, _ := exec.Command("ldd", program).Output() // It fails on a static program.
	for _, word := range strings.Fields(string(libraries)) {
		if filepath.IsAbs(word) {
			files[word] = word
		}
	}
}
