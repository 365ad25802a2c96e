package rig

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

// Root returns the path of a file in the repository.
func Root(t T, path ...string) string {
	dir := Must(os.Getwd())(t)
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, filepath.Join(path...))
		}
		require.NotEqual(t, "/", dir, "run this inside the repository")
		dir = filepath.Dir(dir)
	}
}

// Tool returns the path of a program, which test/tool installs if need be.
func Tool(t T, nameAndVersion ...string) string {
	t.Helper()
	return strings.TrimSpace(Run(t, Root(t, "test", "tool"), nameAndVersion...))
}

// Output runs a command. Its error contains what the command wrote to stderr.
func Output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", filepath.Base(command.Path), err, stderr.String())
	}
	return string(out), err
}

// Run runs a command that must succeed, and returns its output.
func Run(t T, program string, args ...string) string {
	t.Helper()
	out, err := Output(exec.Command(program, args...))
	require.NoError(t, err, "%v\n%s", args, out)
	return out
}

// Build compiles a package of the repository. Without the race detector, it is built like a release.
func Build(t T, pkg string, race bool) string {
	return BuildIn(t, Root(t), pkg, race)
}

// BuildIn is Build for the module in dir. It uses the Makefile's flags, so that all builds share compiled packages.
func BuildIn(t T, dir, pkg string, race bool) string {
	binary := filepath.Join(TempDir(t), filepath.Base(filepath.Join(dir, pkg)))
	cgo := "CGO_ENABLED=0"
	if race {
		cgo = "CGO_ENABLED=1" // The race detector needs cgo.
	}
	command := exec.Command("go", "build",
		"-trimpath", "-buildvcs=false", fmt.Sprint("-race=", race), "-ldflags=-s -w", "-o", binary, pkg)
	command.Dir = dir
	command.Env = append(os.Environ(), cgo)
	Must(Output(command))(t)
	return binary
}

// FreePort returns a loopback port for a server that cannot choose its own. The
// port is left in TIME_WAIT, which keeps the kernel from handing it to another
// test, while a server with SO_REUSEADDR, as Go's are, can still take it.
func FreePort(t T) string {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	client := Must(net.Dial("tcp", listener.Addr().String()))(t)
	defer client.Close()
	require.NoError(t, Must(listener.Accept())(t).Close())
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

// Process is a program in the background. It dies with the test.
type Process struct {
	*exec.Cmd
	logFile string
	done    chan struct{}
}

// Start runs command with its output appended to logFile. A test that fails shows an excerpt of that file.
func Start(t T, logFile string, command *exec.Cmd) *Process {
	t.Helper()
	log := Must(os.OpenFile(logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))(t)
	defer log.Close()
	command.Stdout = log
	command.Stderr = log
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	dieWithParent(command.SysProcAttr)
	require.NoError(t, command.Start())
	p := &Process{Cmd: command, logFile: logFile, done: make(chan struct{})}
	go func() {
		_ = command.Wait() // ProcessState has the outcome.
		close(p.done)
	}()
	t.Cleanup(func() {
		wasRunning := !p.Exited()
		p.Stop(syscall.SIGKILL)
		if !t.Failed() {
			return
		}
		// The log of a process that ended earlier is of interest only if the process crashed.
		if wasRunning || crash.MatchString(p.Log()) {
			t.Errorf("from %s:\n%s", filepath.Base(logFile), p.excerpt())
		}
	})
	return p
}

// Stop sends the signal, and returns the exit code once the process has ended.
func (p *Process) Stop(signal syscall.Signal) int {
	_ = p.Process.Signal(signal) // It may have ended already.
	<-p.done
	return p.ProcessState.ExitCode()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// AwaitExit waits until the process ends by itself, and returns its exit code.
func (p *Process) AwaitExit(t T) int {
	t.Helper()
	Await(t, "the process to exit", func() error {
		if !p.Exited() {
			return fmt.Errorf("it is still running, and its log ends with:\n%s", p.excerpt())
		}
		return nil
	})
	return p.ProcessState.ExitCode()
}

// Log returns all that has been written to the log file.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.logFile) // Start has created it.
	return string(data)
}

var crash = regexp.MustCompile(`(?m)^(fatal error|panic): `)

// excerpt returns the end of the log, or the start of a crash, whose cause comes before every goroutine's stack.
func (p *Process) excerpt() string {
	const maxBytes = 3000
	log := p.Log()
	if at := crash.FindStringIndex(log); at != nil {
		return log[at[0]:min(len(log), at[0]+maxBytes)]
	}
	return log[max(0, len(log)-maxBytes):]
}

// AwaitUp is Await, but fails at once if the process ends.
func (p *Process) AwaitUp(t T, what string, condition func() error) {
	t.Helper()
	Await(t, what, func() error {
		if p.Exited() {
			require.FailNow(t, "the process ended while waiting for "+what, p.excerpt())
		}
		return condition()
	})
}
