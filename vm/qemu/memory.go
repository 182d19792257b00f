//go:build linux

package qemu

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// QEMU's own migration reads every page of a guest to find the few in use. The
// kernel already knows which those are, so memory is copied through /proc instead.

// extent is whole pages of a guest's memory, as a start and an end in bytes.
type extent [2]int64

// extents is in order, and none overlap.
type extents []extent

func (e *extents) add(start, end int64) {
	if last := len(*e) - 1; last >= 0 && (*e)[last][1] >= start {
		(*e)[last][1] = max((*e)[last][1], end)
	} else {
		*e = append(*e, extent{start, end})
	}
}

func (e extents) union(other extents) (both extents) {
	for len(e)+len(other) > 0 {
		if len(e) == 0 || len(other) > 0 && other[0][0] < e[0][0] {
			e, other = other, e
		}
		both.add(e[0][0], e[0][1])
		e = e[1:]
	}
	return both
}

// each reads the extents from r a piece at a time.
func (e extents) each(r io.ReaderAt, use func(piece []byte, at int64) error) error {
	buffer := make([]byte, 256<<10)
	for _, extent := range e {
		for at := extent[0]; at < extent[1]; at += int64(len(buffer)) {
			piece := buffer[:min(int64(len(buffer)), extent[1]-at)]
			if _, err := r.ReadAt(piece, at); err != nil {
				return err
			}
			if err := use(piece, at); err != nil {
				return err
			}
		}
	}
	return nil
}

// memory is a guest's memory, inside QEMU's.
type memory struct {
	file  *os.File
	pid   int
	start int64 // QEMU's address for it
	size  int64
}

func (m *machine) openMemory() (*memory, error) {
	reply, err := m.monitor.run("human-monitor-command", arguments{CommandLine: fmt.Sprintf("gpa2hva %#x", m.model.memoryStart())})
	if err != nil {
		return nil, err
	}
	var text string
	_ = json.Unmarshal(reply, &text) // what is not text has no address
	_, address, _ := strings.Cut(text, "(ram) is ")
	mem := &memory{pid: m.PID(), size: m.size}
	if mem.start, err = strconv.ParseInt(strings.TrimSpace(address), 0, 64); err != nil {
		return nil, fmt.Errorf("QEMU does not say where the guest's memory is: %s", reply)
	}
	mem.file, err = os.OpenFile(fmt.Sprintf("/proc/%d/mem", mem.pid), os.O_RDWR, 0)
	return mem, err
}

func (m *memory) ReadAt(p []byte, at int64) (int, error) { return m.file.ReadAt(p, m.start+at) }

func (m *memory) write(piece []byte, at int64) error {
	if at < 0 || at+int64(len(piece)) > m.size {
		return errors.New("the saved memory is larger than the machine's")
	}
	_, err := m.file.WriteAt(piece, m.start+at)
	return err
}

// written returns the pages that are QEMU's own, as opposed to a file's or never touched.
func (m *memory) written() (pages extents, _ error) {
	const present, swapped, ofFile, entrySize = 1 << 63, 1 << 62, 1 << 61, 8
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", m.pid))
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	page := int64(os.Getpagesize())
	first := m.start / page * entrySize
	err = extents{{first, first + m.size/page*entrySize}}.each(pagemap, func(entries []byte, offset int64) error {
		for at := (offset - first) / entrySize * page; len(entries) > 0; at, entries = at+page, entries[entrySize:] {
			if entry := binary.NativeEndian.Uint64(entries); entry&(present|swapped) != 0 && entry&ofFile == 0 {
				pages.add(at, at+page)
			}
		}
		return nil
	})
	return pages, err
}

// copyTo writes pages to the same places in a sparse file, and returns those that are not all zeros.
func (m *memory) copyTo(to io.WriterAt, pages extents) (filled extents, _ error) {
	zeros := make([]byte, os.Getpagesize())
	err := pages.each(m, func(piece []byte, at int64) error {
		var runs extents
		for i := int64(0); i < int64(len(piece)); i += int64(len(zeros)) {
			if !bytes.HasPrefix(piece[i:], zeros) {
				runs.add(i, i+int64(len(zeros)))
			}
		}
		for _, run := range runs {
			if _, err := to.WriteAt(piece[run[0]:run[1]], at+run[0]); err != nil {
				return err
			}
			filled.add(at+run[0], at+run[1])
		}
		return nil
	})
	return filled, err
}
