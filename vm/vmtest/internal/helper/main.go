// Helper does in a guest what BusyBox cannot.
//
//	helper echo PORT   reads a TCP connection to its end, and only then sends it all back
//
// Started as a machine's first process, it is an agent that fails.
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "helper:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 || args[0] != "echo" {
		return errors.New("this is no agent")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+args[1])
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Println("listening")
	c, err := listener.Accept()
	if err != nil {
		return err
	}
	defer c.Close()
	data, err := io.ReadAll(c)
	if err != nil {
		return err
	}
	_, err = c.Write(data)
	return err
}
