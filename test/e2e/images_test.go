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
	// imageVersion must equal the chart's appVersion, which is the default tag of nodeward's image.
	imageVersion = "v0.3.0"

	// shellImage has only busybox. It is the base of the images below, and the builder of nodeward's image.
	shellImage = "localhost/shell"
	// driverImage has the programs test/driver and test/agent. It also serves as containerd's pause image, and as the
	// image of the FUSE daemons and the readers.
	driverImage = "localhost/test-driver:e2e"
	// agentsImage has the real agents whose paths the environment gives.
	agentsImage = "localhost/agents:e2e"
	// fluidImage has the real Fluid, if the environment gives its paths.
	fluidImage = "localhost/fluid:e2e"
)

// realFluid has the paths of the real Fluid's parts, which CONTRIBUTING.md describes. By default all are empty, and
// the tests use the test driver.
type realFluid struct {
	chart             string
	plugin            string
	scripts           string
	registrar         string
	datasetController string
	thinController    string
}

func fluidFromEnvironment() realFluid {
	return realFluid{
		chart:             os.Getenv("NODEWARD_FLUID_CHART"),
		plugin:            os.Getenv("NODEWARD_FLUID_CSI"),
		scripts:           os.Getenv("NODEWARD_FLUID_SCRIPTS"),
		registrar:         os.Getenv("NODEWARD_CSI_REGISTRAR"),
		datasetController: os.Getenv("NODEWARD_FLUID_DATASET_CONTROLLER"),
		thinController:    os.Getenv("NODEWARD_FLUID_THINRUNTIME_CONTROLLER"),
	}
}

func usesRealFluid() bool {
	return fluidFromEnvironment().chart != ""
}

// buildImages builds the images without any registry, and writes an archive of each to dir for the nodes to import.
func buildImages(t rig.T, dir string) {
	builder := imageBuilder{t: t, storageDir: rig.TempDir(t), archiveDir: dir}
	builder.buildShellImage()
	builder.buildNodewardImage()
	builder.buildDriverImage()
	builder.buildAgentsImage()
	if usesRealFluid() {
		builder.buildFluidImage(fluidFromEnvironment())
	}
}

// imageBuilder runs buildah with a temporary storage, so that the machine's own images are not affected.
type imageBuilder struct {
	t          rig.T
	storageDir string
	archiveDir string
}

// imageFiles maps each path in an image to the path on this machine that is copied there. A relative path in the
// image is below /usr/local/bin.
type imageFiles map[string]string

func (b imageBuilder) buildShellImage() {
	// The variables are for the Go toolchain that buildNodewardImage mounts into this image.
	steps := `
ENV PATH=/usr/local/bin:/bin:/go/root/bin
ENV GOPATH=/go GOCACHE=/go/cache GOPROXY=off GOFLAGS="-buildvcs=false ` + os.Getenv("GOFLAGS") + `"
RUN ["/usr/local/bin/busybox", "sh", "-c", \
  "busybox mkdir -p /bin /tmp /usr/bin && busybox --install -s /bin && ln -s /bin/env /usr/bin/env"]
`
	files := imageFiles{"busybox": rig.Must(exec.LookPath("busybox"))(b.t)}
	b.buildFromFiles(shellImage, "scratch", files, steps)
}

// buildNodewardImage builds the project's own Dockerfile, with this machine's Go toolchain and caches.
func (b imageBuilder) buildNodewardImage() {
	goEnv := func(name string) string { return strings.TrimSpace(rig.Run(b.t, "go", "env", name)) }
	const image = imageRepository + ":" + imageVersion
	b.build(image,
		"--build-arg", "BUILDER="+shellImage,
		"--build-arg", "VERSION="+imageVersion,
		"--volume", goEnv("GOROOT")+":/go/root:ro",
		"--volume", goEnv("GOMODCACHE")+":/go/pkg/mod:ro",
		"--volume", goEnv("GOCACHE")+":/go/cache",
		rig.Root(b.t))
	b.export(image)
}

func (b imageBuilder) buildDriverImage() {
	files := imageFiles{
		"driver": rig.Build(b.t, "./test/driver", false),
		"agent":  rig.Build(b.t, "./test/agent", false),
	}
	b.buildFromFiles(driverImage, shellImage, files, `CMD ["sleep", "1000000"]`)
	b.export(driverImage)
}

// buildAgentsImage builds nothing if the environment gives no agent.
func (b imageBuilder) buildAgentsImage() {
	files := imageFiles(agentBinaries())
	for name, variable := range map[string]string{"fluent-bit": fluentBitVariable, "gfd": gfdVariable} {
		if program := os.Getenv(variable); program != "" {
			files.addWithLibraries(name, program)
		}
	}
	if len(files) == 0 {
		return
	}
	b.buildFromFiles(agentsImage, shellImage, files, "")
	b.export(agentsImage)
}

func (b imageBuilder) buildFluidImage(fluid realFluid) {
	require.NotContains(b.t, []string{fluid.plugin, fluid.scripts, fluid.registrar}, "",
		"set NODEWARD_FLUID_CSI, NODEWARD_FLUID_SCRIPTS and NODEWARD_CSI_REGISTRAR too")
	files := imageFiles{"fluid-csi": fluid.plugin, "registrar": fluid.registrar}
	for _, script := range rig.Must(filepath.Glob(filepath.Join(fluid.scripts, "*.sh")))(b.t) {
		files[filepath.Base(script)] = script
	}
	if fluid.datasetController != "" {
		maps.Copy(files, fluid.controllerFiles(b.t))
	}
	// bindfs serves /srv as a dataset. Fluid's scripts ask for bash, which busybox lacks, so sh stands in for it.
	const steps = `
RUN mkdir /srv && echo hello >/srv/hello
RUN printf '#!/bin/sh\nexec sh "$@"\n' >/bin/bash && chmod +x /bin/bash
ENTRYPOINT ["registrar"]
`
	b.buildFromFiles(fluidImage, shellImage, files, steps)
	b.export(fluidImage)
}

// controllerFiles returns Fluid's controllers, the files that they need, and bindfs, which acts as the FUSE daemon.
func (f realFluid) controllerFiles(t rig.T) imageFiles {
	require.NotEmpty(t, f.thinController, "set NODEWARD_FLUID_THINRUNTIME_CONTROLLER too")
	files := imageFiles{
		"dataset-controller":     f.datasetController,
		"thinruntime-controller": f.thinController,
		"/charts/thin":           filepath.Join(f.chart, "../../thin"),
	}
	files.addWithLibraries("ddc-helm", rig.Tool(t, "helm", "3.19.0"))
	files.addWithLibraries("bindfs", rig.Must(exec.LookPath("bindfs"))(t))
	return files
}

// addWithLibraries adds a program under that name, together with the shared libraries that it needs.
func (files imageFiles) addWithLibraries(name, program string) {
	files[name] = program
	libraries, _ := exec.Command("ldd", program).Output() // ldd fails for a static program, which needs no library.
	for _, word := range strings.Fields(string(libraries)) {
		if filepath.IsAbs(word) {
			files[word] = word
		}
	}
}

// buildFromFiles builds an image that adds the files to the base image, and then runs these Dockerfile steps.
func (b imageBuilder) buildFromFiles(image, base string, files imageFiles, steps string) {
	contextDir := rig.TempDir(b.t)
	root := filepath.Join(contextDir, "root")
	for path, source := range files {
		if !filepath.IsAbs(path) {
			path = "/usr/local/bin/" + path
		}
		target := filepath.Join(root, path)
		require.NoError(b.t, os.MkdirAll(filepath.Dir(target), 0o755))
		rig.Run(b.t, "cp", "--recursive", "--dereference", source, target)
	}
	rig.Run(b.t, "chmod", "--recursive", "755", root)
	rig.Replace(b.t, filepath.Join(contextDir, "Dockerfile"), []byte("FROM "+base+"\nCOPY root /\n"+steps))
	b.build(image, contextDir)
}

func (b imageBuilder) build(image string, args ...string) {
	b.buildah(append([]string{"build", "--isolation", "chroot", "--pull-never", "--tag", image}, args...)...)
}

func (b imageBuilder) export(image string) {
	archive := filepath.Join(b.archiveDir, rig.Name("image")+".tar")
	b.buildah("push", image, "docker-archive:"+archive+":"+image)
}

func (b imageBuilder) buildah(args ...string) {
	storageFlags := []string{"--root", b.storageDir, "--runroot", b.storageDir + "/run", "--storage-driver", "vfs"}
	rig.Run(b.t, "buildah", append(storageFlags, args...)...)
}
