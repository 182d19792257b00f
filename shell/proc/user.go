package proc

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// User is an account of the sandbox.
type User struct {
	Name, Home string
	UID, GID   int
	Groups     []uint32
}

// LookupUser resolves "user" or "user:group", by name or number, as an image's USER is. Empty is root.
func LookupUser(spec string) (User, error) {
	name, group, _ := strings.Cut(spec, ":")
	if name == "" || name == "root" {
		name = "0"
	}
	user := User{Name: name, Home: "/"}
	if row := findRow(readRows("/etc/passwd", 6), name); row != nil {
		user.Name, user.Home = row[0], row[5]
		user.GID, _ = strconv.Atoi(row[3])
		name = row[2]
	} else if name == "0" {
		user.Name, user.Home = "root", "/root"
	}
	uid, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return User{}, fmt.Errorf("no user %q in the sandbox's /etc/passwd; add it with useradd, or give a number", name)
	}
	user.UID = int(uid)

	groups := readRows("/etc/group", 4)
	if group != "" {
		if row := findRow(groups, group); row != nil {
			group = row[2]
		}
		gid, err := strconv.ParseUint(group, 10, 31)
		if err != nil {
			return User{}, fmt.Errorf("no group %q in the sandbox's /etc/group; add it with groupadd, or give a number", group)
		}
		user.GID = int(gid)
		return user, nil
	}
	for _, row := range groups {
		if gid, err := strconv.ParseUint(row[2], 10, 31); err == nil && slices.Contains(strings.Split(row[3], ","), user.Name) {
			user.Groups = append(user.Groups, uint32(gid))
		}
	}
	return user, nil
}

// findRow looks up a name or a number in passwd or group.
func findRow(rows [][]string, key string) []string {
	for _, row := range rows {
		if row[0] == key || row[2] == key {
			return row
		}
	}
	return nil
}

func readRows(path string, columns int) (rows [][]string) {
	text, _ := ReadFile(path) // an image need not have the file
	for line := range strings.Lines(string(text)) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) >= columns {
			rows = append(rows, row)
		}
	}
	return rows
}

// ReadFile reads a file that commands can replace with anything, so it neither
// waits on a FIFO nor reads without end.
func ReadFile(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return io.ReadAll(io.LimitReader(f, 16<<20))
}
