package testkit

import (
	"encoding/json"
	"fmt"
	"time"
)

// Args are a tool's arguments, or any JSON object.
type Args = map[string]any

// Result is what a tool returned.
type Result struct {
	Fields

	Tool       string
	IsError    bool
	Text       string          // all text blocks, joined
	Pictures   [][]byte        // all image blocks
	Structured json.RawMessage // nil if there was none
	Elapsed    time.Duration   // from Raw only: first byte sent to last byte read
}

// Fields is the structured content of every tool in one type, written from the
// documented interface and not shared with the product. Each tool fills a few.
type Fields struct {
	Notes []string

	Stdout, Stderr, Cwd, Job string
	ExitCode                 *int     `json:"exit_code"`
	DurationMS               *float64 `json:"duration_ms"`
	TimedOut                 bool     `json:"timed_out"`

	Name, Output string
	PID          int
	Running      bool
	State        string
	Live         bool

	Path                  string
	Size, Count, Replaced int

	Files                       int
	Bytes                       int64
	SHA256                      string
	JobID                       string `json:"job_id"`
	Applied, Conflicts, Skipped []string

	HostPort    int `json:"host_port"`
	URL         string
	Connections int

	Allowed          bool
	Commit           string
	Forwards         []struct{ Port int }
	Policy           Policy
	Reached, Refused []Contact

	Isolation, Driver string
	Pool              struct{ Ready int }
	Sandboxes         []Sandbox
	Images            []StoredImage
	Variables         map[string]string
	Entries           []PastCommand

	CPUSeconds float64 `json:"cpu_seconds"`
	MemoryUsed int64   `json:"memory_used"`
	DiskUsed   int64   `json:"disk_used"`
	Processes  int
}

// Sandbox is a line of list_all, status or health.
type Sandbox struct {
	Name, State string
	Alive       bool
}

// Policy is what network_info says may be reached.
type Policy struct {
	Allow, Deny, Approved []string
	HostPorts             []int `json:"host_ports"`
}

// Contact is a destination in network_info.
type Contact struct {
	Host        string
	Port, Count int
}

// StoredImage is a line of images.
type StoredImage struct {
	Name string
	Size int64
}

// PastCommand is a line of history.
type PastCommand struct {
	Command  string
	ExitCode int `json:"exit_code"`
}

// Exit returns the exit code, or -1 if there is none.
func (r *Result) Exit() int {
	if r.ExitCode == nil {
		return -1
	}
	return *r.ExitCode
}

// String returns the beginning of the result, for a failure message.
func (r *Result) String() string {
	return fmt.Sprintf("%s returned %.1000q %.1000s", r.Tool, r.Text, r.Structured)
}

// Succeeded wraps a call, and makes an error of a result with IsError.
func Succeeded(r *Result, err error) (*Result, error) {
	if err == nil && r.IsError {
		return nil, fmt.Errorf("%s failed: %s", r.Tool, r.Text)
	}
	return r, err
}

func parseResult(tool string, encoded []byte) (*Result, error) {
	var reply struct {
		IsError           bool
		StructuredContent json.RawMessage
		Content           []struct {
			Type, Text string
			Data       []byte
		}
	}
	if err := json.Unmarshal(encoded, &reply); err != nil {
		return nil, fmt.Errorf("result of %s: %w", tool, err)
	}
	r := &Result{Tool: tool, IsError: reply.IsError, Structured: reply.StructuredContent}
	for _, block := range reply.Content {
		r.Text += block.Text
		if block.Type == "image" {
			r.Pictures = append(r.Pictures, block.Data)
		}
	}
	if r.Structured != nil {
		if err := json.Unmarshal(r.Structured, &r.Fields); err != nil {
			return nil, fmt.Errorf("%v: %w", r, err)
		}
	}
	return r, nil
}
