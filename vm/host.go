package vm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/inside"
)

// SystemFolders hold a Linux host's programs, which HostImage shows.
var SystemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// HostSettings is what the host's programs need of /etc and /var. It is a list
// of what goes in, because the rest may hold anything.
var HostSettings = []string{
	"/etc/alternatives", "/etc/ld.so.*", "/etc/*-release", "/etc/debian_version", "/etc/localtime", "/etc/timezone",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/ca-certificates.conf",
	"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies",
	"/etc/protocols", "/etc/services", "/etc/mime.types", "/etc/magic*", "/etc/shells", "/etc/terminfo", "/etc/inputrc",
	"/etc/locale.alias", "/etc/login.defs", "/etc/adduser.conf", "/etc/pam.d", "/etc/security/*.conf",
	"/etc/fonts", "/etc/python3*", "/etc/perl", "/etc/java*", "/etc/maven/m2.conf", "/etc/maven/logging", "/etc/R", "/etc/php",
	"/etc/groff", "/etc/manpath.config", "/etc/vim", "/etc/xml", "/etc/sgml", "/etc/ImageMagick-*", "/etc/postgresql-common/*.conf",
	"/etc/dpkg", "/etc/debconf.conf", "/etc/ucf.conf", "/var/lib/dpkg",
	"/etc/apt/keyrings", "/etc/apt/trusted.gpg*", "/etc/apt/preferences*", "/var/lib/apt/extended_states",
}

// HostPath returns a PATH with the standard folders, after the parts of the
// host's that lead into toolchains or, outside the home directory, into system.
func HostPath(system, toolchains []string) string {
	standard := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	var path []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		shown := inside.Any(dir, toolchains) || inside.Any(dir, system) && (home == "/" || !inside.Folder(dir, home))
		if shown && !slices.Contains(standard, dir) && !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	return strings.Join(append(path, standard...), ":")
}
