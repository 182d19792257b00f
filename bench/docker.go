package main

import (
	"errors"

	"sandbox-mcp/internal/testkit"
)

func dockerRows() []row {
	return []row{
		{"warm `exec` of `echo hi`, docker (against the container's)", "ms", onEngine(echo), container.with(echo), 1.5},
		{"first `exec` with an empty pool, docker", "ms", onEngine(firstExec(5, 0)), bubblewrap, 0},
	}
}

// onEngine returns a measure that gives work an installation on a Podman engine of its own.
func onEngine(work func(*client) (samples, error)) measure {
	return func() (_ samples, err error) {
		engine, err := testkit.StartEngine()
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, engine.Close()) }()
		home, err := warmDebianHome("docker", "DOCKER_HOST="+engine.Host())
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, home.Close()) }()
		return serve(home, work)
	}
}
