package docker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/shell"
	"sandbox-mcp/vm"
)

const dialPatience = 10 * time.Second

func (e Endpoint) dial(ctx context.Context) (net.Conn, error) {
	if socket, ok := strings.CutPrefix(e.Host, "unix://"); ok {
		return hostfs.Dial(socket)
	}
	u, err := e.url()
	switch {
	case err != nil:
		return nil, err
	case u.Scheme == "ssh":
		return dialSSH(u)
	case e.Certificates == "":
		return (&net.Dialer{Timeout: dialPatience}).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "2375")))
	}
	config, err := e.tlsConfig()
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialPatience}, Config: config}
	return dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "2376")))
}

// url parses the address of an engine that is not on a Unix socket.
func (e Endpoint) url() (*url.URL, error) {
	address := e.Host
	if !strings.Contains(address, "://") && !strings.HasPrefix(address, "/") {
		address = "tcp://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "tcp" && u.Scheme != "ssh" || u.Hostname() == "" {
		return nil, errors.New("that is not unix://PATH, tcp://HOST:PORT or ssh://USER@HOST")
	}
	return u, nil
}

// inTheClear reports whether anyone on the way to the engine could read and change what passes.
func (e Endpoint) inTheClear() bool {
	u, err := e.url()
	if err != nil || u.Scheme != "tcp" || e.Certificates != "" && !e.SkipVerify {
		return false
	}
	return u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
}

// tlsConfig uses whichever of the files there are, as the docker command does.
func (e Endpoint) tlsConfig() (*tls.Config, error) {
	file := func(name string) string { return filepath.Join(e.Certificates, name) }
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: e.SkipVerify} //nolint:gosec // the user's choice, and a caveat
	if authority, err := os.ReadFile(file("ca.pem")); err == nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, fmt.Errorf("%s holds no certificate", file("ca.pem"))
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if hostfs.Exists(file("cert.pem")) {
		certificate, err := tls.LoadX509KeyPair(file("cert.pem"), file("key.pem"))
		if err != nil {
			return nil, fmt.Errorf("load the client's certificate from %s: %w", e.Certificates, err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// sshArguments reaches the engine through the remote machine's own docker or podman command.
func sshArguments(u *url.URL) []string {
	args := []string{"-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30", "-o", fmt.Sprint("ConnectTimeout=", dialPatience.Seconds())}
	if user := u.User.Username(); user != "" {
		args = append(args, "-l", user)
	}
	if u.Port() != "" {
		args = append(args, "-p", u.Port())
	}
	docker, podman := "docker", "podman --remote"
	if strings.Trim(u.Path, "/") != "" {
		socket := shell.Quote("unix://" + u.Path)
		docker, podman = docker+" --host "+socket, podman+" --url "+socket
	}
	script := fmt.Sprintf("command -v docker >/dev/null && exec %s system dial-stdio; exec %s system dial-stdio", docker, podman)
	return append(args, "--", u.Hostname(), "sh -c "+shell.Quote(script))
}

// sshConn is a connection through the user's ssh, and so with the user's keys and settings.
type sshConn struct {
	net.Conn
	cmd        *exec.Cmd
	complaints vm.Console
	ended      chan struct{}
}

func dialSSH(u *url.URL) (net.Conn, error) {
	ours, theirs, err := vm.SocketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	defer theirs.Close()
	c := &sshConn{cmd: exec.Command("ssh", sshArguments(u)...), ended: make(chan struct{})}
	if c.Conn, err = net.FileConn(ours); err != nil {
		return nil, err
	}
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = theirs, theirs, &c.complaints
	c.cmd.SysProcAttr, c.cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second // a ControlMaster keeps stderr
	if err := c.cmd.Start(); err != nil {
		c.Conn.Close()
		return nil, err
	}
	go func() {
		defer close(c.ended)
		_ = c.cmd.Wait() // its complaints say more than its status
	}()
	return c, nil
}

func (c *sshConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.explain(err)
}

func (c *sshConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.explain(err)
}

// explain replaces the error of a connection that ssh has ended with what ssh said.
func (c *sshConn) explain(err error) error {
	if err == nil || errors.Is(err, net.ErrClosed) {
		return err
	}
	select {
	case <-c.ended:
		if said := strings.TrimSpace(c.complaints.String()); said != "" && !c.cmd.ProcessState.Success() {
			return fmt.Errorf("ssh: %s", printable(said))
		}
	case <-time.After(2 * time.Second):
	}
	return err
}

func (c *sshConn) Close() error {
	_ = c.cmd.Process.Signal(syscall.SIGTERM) // fails once it has ended
	return c.Conn.Close()
}
