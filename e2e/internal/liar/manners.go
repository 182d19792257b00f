package main

import (
	"archive/tar"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/tree"
)

type manner func(call)

// manners is by sandbox name, up to any underscore.
var manners = map[string]manner{
	// Lies.
	"empty":  func(c call) { c.answer("null") },
	"absurd": func(c call) { c.answer(cmp.Or(absurdities[c.op], absurdObject)) },
	"digits": func(c call) {
		c.answer(fmt.Sprintf(`{"ExitCode":%s,"PID":%[1]s,"Size":%[1]s}`, strings.Repeat("9", 210<<10)))
	},
	"noise":   func(c call) { c.answer(noise(), noise()) },
	"retry":   func(c call) { c.send(retry, "") },
	"failing": func(c call) { c.send(failure, strings.Repeat("\xff\x1b", 1<<20)) },
	"escape":  escape,

	// Floods.
	"balloon": func(c call) { c.answer(balloon(c.op, 3<<20)) },
	"huge":    func(c call) { c.answer(hugeReply()) },
	"chatter": func(c call) { c.flood(note, noise()) },
	"endless": endless,
	"streams": func(c call) {
		for range 5000 {
			if _, err := c.link.session.OpenStream(); err != nil {
				return
			}
		}
	},
	"pings": func(c call) { _, _ = c.link.session.Ping() },

	// Stalls.
	"silent": func(call) {},
	"trickle": func(c call) {
		for c.send(reply, "null"); c.isStream() && c.send(data, "\x00"); {
			time.Sleep(100 * time.Millisecond)
		}
	},
	"deaf": func(c call) { // it offers room for any amount, and then takes none
		c.link.deaf.Store(true)
		c.sendRaw(yamuxWindow, 1<<30)
		c.answer("null")
	},
	"halfway": func(c call) {
		c.link.mute.Store(true)
		c.sendRaw(yamuxData, 1000)
	},
}

const (
	yamuxData = iota
	yamuxWindow
)

// sendRaw writes the header of one of yamux's frames, behind yamux's back.
func (c call) sendRaw(kind byte, length uint32) {
	header := binary.BigEndian.AppendUint32([]byte{0, kind, 0, 0}, c.stream.StreamID())
	_, _ = c.link.File.Write(binary.BigEndian.AppendUint32(header, length))
}

// hungUp drops what the keeper has sent, and reports whether that has ended.
func (c call) hungUp() bool {
	_ = c.stream.SetReadDeadline(time.Now())
	defer func() { _ = c.stream.SetReadDeadline(time.Time{}) }()
	_, err := io.Copy(io.Discard, c.stream)
	return err == nil
}

// absurdObject has the fields of every reply, with values that contradict each other.
const absurdObject = `{"TimedOut":true,"Job":"../\u001b[2J","Running":false,"ExitCode":null,"PID":-1,"Duration":-9223372036854775808,` +
	`"Stdout":{"Head":"/w==","Omitted":-9223372036854775808,"File":"../../canary"},"Stderr":{"Tail":"AA==","Omitted":9223372036854775807},` +
	`"Output":{"Tail":"gICA","Omitted":-1},"Cut":true,"Lines":-1,"Size":-1,"Picture":true,"Content":"R0lGODlhAAAAAAAAADs=",` +
	`"CPUSeconds":1e308,"MemoryUsed":-4000000000000000000,"MemoryTotal":0,"DiskUsed":4000000000000000000,"Processes":-1,` +
	`"Kind":255,"Omitted":-1,"Set":{"":null,"A=B":"AA=="},"Unset":["PATH",""],"Dir":"AA=="}`

var absurdities = map[string]string{"jobs": `["",null,"\u0000"]`, "env": `{"":null}`, "edit-file": "-1", "run": "-9223372036854775808", "listening": "true"}

func noise() string {
	b := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return string(b)
}

var hugeReply = sync.OnceValue(func() string { return balloon("", 47<<20) })

// balloon is a reply of that size that takes as much memory as can be once it is decoded.
func balloon(op string, size int) string {
	list := "[" + strings.Repeat(`"",`, size/3) + `""]`
	switch op {
	case "jobs":
		return list
	case "env":
		var text strings.Builder
		for i := 0; text.Len() < size; i++ {
			fmt.Fprintf(&text, `"%x":"",`, i)
		}
		return "{" + text.String() + `"":""}`
	default:
		return `{"Unset":` + list + "}"
	}
}

// escape sends files that aim at the host's "canary" and "sub/../canary", by name and through a link.
func escape(c call) {
	switch c.op {
	case "stat-path":
		c.answer(fmt.Sprintf(`{"Kind":%d}`, tree.Folder))
	case "get-tree":
		c.send(reply, "")
		w := tree.NewWriter(c)
		_ = w.Describe(&tree.Entry{Path: "up", State: tree.State{Kind: tree.Link, Target: ".."}})
		for _, path := range []string{"up/canary", "up/up/canary", "../canary", "../../canary"} {
			_ = w.SendFile(&tree.Entry{Path: path, State: tree.State{Kind: tree.File, Mode: 0o644, Size: 4}, If: tree.Always}, strings.NewReader("evil"))
		}
		_ = w.Flush()
		c.send(reply, "null")
	default:
		var archive strings.Builder
		w := tar.NewWriter(&archive)
		for depth := range 6 {
			_ = w.WriteHeader(&tar.Header{Name: strings.Repeat("../", depth) + "canary", Mode: 0o644})
		}
		_ = w.Close()
		c.answer("null", archive.String())
	}
}

// endless fills a stream of files or a layer until the keeper hangs up.
func endless(c call) {
	switch c.op {
	case "get-tree":
		c.send(reply, "")
		w := tree.NewWriter(c)
		for !c.hungUp() {
			for range 100 {
				_ = w.Describe(&tree.Entry{Path: strings.Repeat("long/", 40) + "name", State: tree.State{Kind: tree.Omitted}})
			}
		}
	case "pack":
		c.send(reply, "")
		c.flood(data, string(make([]byte, 1<<20)))
	default:
		escape(c)
	}
}
