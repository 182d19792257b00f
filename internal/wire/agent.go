package wire

import (
	"strings"
	"time"

	"sandbox-mcp/internal/clip"
)

// What an agent answers. Setup comes first, and once.
const (
	Setup    Op[SetupRequest, None]        = "setup"
	Adopt    Op[AdoptRequest, AdoptResult] = "adopt"
	SetClock Op[time.Time, None]           = "set-clock"
	// Shutdown ends every process and writes out the disks.
	Shutdown Op[None, None]        = "shutdown"
	Stats    Op[None, StatsResult] = "stats"
	// Jobs names the jobs that are running.
	Jobs Op[None, []string] = "jobs"

	Exec     Op[ExecRequest, ExecResult]       = "exec"
	Env      Op[EnvRequest, map[string]string] = "env"
	StartJob Op[JobRequest, JobResult]         = "start-job"
	Logs     Op[LogsRequest, JobResult]        = "logs"
	Send     Op[SendRequest, JobResult]        = "send"
	Kill     Op[KillRequest, JobResult]        = "kill"
	// Run streams a command's stdin, stdout and stderr, and gives its exit status.
	Run StreamOp[RunRequest, int] = "run"
	// Signal passes a signal to a command started by Run.
	Signal Op[KillRequest, None] = "signal"

	WriteFiles Op[Files, None]             = "write-files"
	ReadFile   Op[ReadRequest, ReadResult] = "read-file"
	// EditFile gives the number of replacements.
	EditFile Op[EditRequest, int] = "edit-file"

	// Connect joins the stream to a TCP port in the guest.
	Connect StreamOp[int, None] = "connect"
	// Listening says whether anything listens on a TCP port in the guest.
	Listening Op[int, bool] = "listening"
	// Unpack applies the layer that it is sent to the root, which in a machine with no image is the data volume.
	Unpack StreamOp[None, None] = "unpack"
)

// Workspace is where relative guest paths start.
const Workspace = "/workspace"

// Abs makes a guest path absolute. It does not clean it, since ".." after a link is the guest's to resolve.
func Abs(path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return Workspace + "/" + strings.TrimPrefix(path, "./")
}

// Volumes says where an agent finds its storage: folders of the host in a
// container, and disks' serial numbers in a VM.
type Volumes struct {
	Image  string // read-only; empty in a machine that only unpacks an image
	System string
	Data   string

	// The rest concerns containers.
	HostTrees  []string // the host's folders that the image `host` shows
	Toolchains []string // more of them, read-only
	SingleID   bool     // only one user id is mapped
	Limits     Limits
}

// ImageRoot is the folder of an image volume that holds the image's files.
const ImageRoot = "rootfs"

// SetupRequest makes a booted machine into a sandbox.
type SetupRequest struct {
	Volumes      Volumes
	Env          []string // the image's
	User         string   // the image's
	MaxProcesses int
	// Bare leaves out the workspace and the package caches, so that all that a build writes is in its layers.
	Bare bool
	// Certificates is the authorities that the sandbox trusts besides the image's, as PEM.
	Certificates []byte
	Now          time.Time
}

// AdoptResult says, the first time, what became of the last run on the same disks.
type AdoptResult struct {
	EndedJobs     []string
	RestartedJobs []string
}

// AdoptRequest gives a sandbox its identity, or changes it.
type AdoptRequest struct {
	Name string
	// Secrets is variables that commands get and the disks never do.
	Secrets map[string]string
	// Control says whether the sandbox has sandbox-ctl.
	Control bool
}

// StatsResult is a sandbox's use of resources. Sizes are bytes.
type StatsResult struct {
	CPUSeconds              float64
	MemoryUsed, MemoryTotal int64
	MemoryFree              int64
	DiskFree, DiskTotal     int64 // of the fuller volume
	DiskUsed                int64 // where the volumes are folders
	Processes               int
}

// Command is what every way of running something has in common.
type Command struct {
	Script  string
	Workdir string `json:",omitzero"`
	User    string `json:",omitzero"`
}

// ExecRequest runs a command in the persistent shell.
type ExecRequest struct {
	Command
	Stdin     []byte        `json:",omitzero"`
	Timeout   time.Duration `json:",omitzero"` // kills the command; zero is none
	Yield     time.Duration // makes the command a job; zero is never
	MaxOutput int
}

// ExecResult is a command's outcome, or its start if Job is set.
type ExecResult struct {
	Stdout, Stderr clip.Output `json:",omitzero"`
	ExitCode       int         `json:",omitzero"`
	Duration       time.Duration
	Cwd            string
	TimedOut       bool   `json:",omitzero"`
	Job            string `json:",omitzero"`
}

// EnvRequest changes the shell's exported variables; the reply has them all.
type EnvRequest struct {
	Set   map[string]string
	Unset []string
}

// JobRequest starts a job.
type JobRequest struct {
	Command
	Name    string
	TTY     bool
	Restart bool
}

// JobResult is a job's state, with the output that was asked for.
type JobResult struct {
	Name     string
	PID      int
	Output   clip.Output
	Running  bool
	ExitCode *int // nil while it runs, or if it ended with its machine
}

// LogsRequest reads a job's output.
type LogsRequest struct {
	Name      string
	Tail      int // lines; zero is all
	Wait      time.Duration
	Until     string
	MaxOutput int
}

// SendRequest writes to a job's stdin.
type SendRequest struct {
	Name      string
	Input     []byte
	EOF       bool
	Wait      time.Duration // at most, for its answer
	MaxOutput int
}

// KillRequest signals a job and all that it started.
type KillRequest struct {
	Name, Signal string
	Wait         time.Duration // at most, for its end
}

// RunRequest runs Args, or the script if there are none. ID names it for Signal.
type RunRequest struct {
	Command
	Args []string
	ID   string
	// Terminal, if set, runs the command on a terminal of that size, which merges its two outputs.
	Terminal *WindowSize
}

// Files is those that one call writes.
type Files []File

// File is a file to write.
type File struct {
	Path    string
	Content []byte
}

// MaxFileSize bounds a file that is edited, or read as a picture.
const MaxFileSize = 32 << 20

// ReadRequest reads lines of a file, or the whole of a picture.
type ReadRequest struct {
	Path          string
	Offset, Limit int // lines
	MaxOutput     int
}

// ReadResult is part of a file.
type ReadResult struct {
	Content []byte
	Size    int64
	Picture bool
	Cut     bool // MaxOutput was reached
	Lines   int  // whole lines in Content
}

// EditRequest replaces text in a file.
type EditRequest struct {
	Path, Old, New string
	All            bool
}

// TaskPrefix starts the names of jobs that run in the server rather than in a sandbox.
const TaskPrefix = "host-task-"

// PortName is the name of the virtio-serial port that carries a VM's link.
const PortName = "sandbox-mcp.agent"

// NamespaceAdvice is the way out when the host refuses a step of making a container.
const NamespaceAdvice = "the host must allow unprivileged user namespaces " +
	"(on Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0) and keep the state folder on a local disk, " +
	`or install QEMU and set isolation = "vm"`
