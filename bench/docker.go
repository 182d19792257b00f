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
		image, err := testkit.DebianImage()
		if err != nil {
			return nil, err
		}
		registry := testkit.NewRegistry("", "")
		defer registry.Close()
		reference, err := registry.Push("debian", image)
		if err != nil {
			return nil, err
		}
		home, err := testkit.NewHome(testkit.Options{Config: testkit.Settings("docker", reference)})
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, home.Close()) }()
		home = home.With("DOCKER_HOST=" + engine.Host())
		if err := home.Warm(); err != nil {
			return nil, err
		}
		return serve(home, work)
	}
}
