package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

func httpRows() []row {
	return []row{
		{"REST `exec` of `echo hi` against one over stdio, container", "ms", container.with(restEcho), container.with(echo), 1.5},
	}
}

// restEcho is as bare a client as the one on stdio: one connection, timed from the first byte sent to the last read.
func restEcho(c *client) (_ samples, err error) {
	server, err := c.home.ListenHTTP()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	address := strings.TrimPrefix(server.URL, "http://")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	const body = `{"command":"echo hi"}`
	request := fmt.Appendf(nil, "POST /v1/tools/exec HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		address, server.Token, len(body), body)
	responses := bufio.NewReader(conn)
	return timings(1000, func() (time.Duration, error) {
		return timed(func() error {
			if _, err := conn.Write(request); err != nil {
				return err
			}
			response, err := http.ReadResponse(responses, nil)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			result, err := io.ReadAll(response.Body)
			if err == nil && !strings.Contains(string(result), `"stdout":"hi\n"`) {
				return fmt.Errorf("exec returned %s: %s", response.Status, result)
			}
			return err
		})
	})
}
