package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"sandbox-mcp/internal/testkit"
)

// A caller makes one call that must not be an error. It returns the structured result, if any, and the time taken.
type caller func(tool string, a args) (json.RawMessage, time.Duration, error)

// An entrance is one of the program's interfaces. It gives work a caller.
type entrance struct {
	name string
	with func(c *client, work func(caller) error) error
}

var entrances = []entrance{{"MCP", overMCP}, {"REST", overREST}, {"command line", overCommandLine}}

func overMCP(c *client, work func(caller) error) error {
	return work(func(tool string, a args) (json.RawMessage, time.Duration, error) {
		r, err := testkit.Succeeded(c.Call(tool, a))
		if err != nil {
			return nil, 0, err
		}
		return r.Structured, r.Elapsed, nil
	})
}

func overCommandLine(c *client, work func(caller) error) error {
	return work(func(tool string, a args) (json.RawMessage, time.Duration, error) {
		words := []string{"call", "--json", tool}
		for key, value := range a {
			text, ok := value.(string)
			if !ok {
				encoded, _ := json.Marshal(value) // plain data
				text = string(encoded)
			}
			words = append(words, key+"="+text)
		}
		start := time.Now()
		out, err := c.home.Run(words...)
		return json.RawMessage(out), time.Since(start), err
	})
}

// overREST is as bare a client as the one on stdio: one connection, timed from the first byte sent to the last read.
func overREST(c *client, work func(caller) error) (err error) {
	server, err := c.home.ListenHTTP()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	address := strings.TrimPrefix(server.URL, "http://")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	responses := bufio.NewReader(conn)
	return work(func(tool string, a args) (json.RawMessage, time.Duration, error) {
		body, _ := json.Marshal(a) // plain data
		request := fmt.Appendf(nil, "POST /v1/tools/%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
			tool, address, server.Token, len(body), body)
		start := time.Now()
		if _, err := conn.Write(request); err != nil {
			return nil, 0, err
		}
		response, err := http.ReadResponse(responses, nil)
		if err != nil {
			return nil, 0, err
		}
		defer response.Body.Close()
		result, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s returned %s: %s", tool, response.Status, result)
		}
		return result, time.Since(start), err
	})
}
