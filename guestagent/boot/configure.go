//go:build linux

package boot

import (
	_ "embed" // for the script
	"os"

	"sandbox-mcp/internal/wire"
)

// Nameserver is where the agent answers DNS.
const Nameserver = "127.0.0.53"

const (
	bundleFile  = ScratchDir + "/certificates.pem"
	ownFilesRun = ScratchDir + "/own-files"
)

//go:embed own-files.sh
var ownFiles []byte

// Configure points the image's resolver, TLS libraries and apt at what this
// sandbox has, and returns the variables that commands need for that.
func Configure(req wire.SetupRequest) (env []string) {
	writeConfig("/etc/resolv.conf", "nameserver "+Nameserver+"\n")
	apt := "// Written at each start of the sandbox.\n"
	if !req.Bare {
		apt += "#clear DPkg::Post-Invoke;\n#clear APT::Update::Post-Invoke;\n" + // Docker's images empty the cache there
			`APT::Keep-Downloaded-Packages "true";` + "\n" + `Binary::apt::APT::Keep-Downloaded-Packages "true";` + "\n"
	}
	if WriteBundle(bundleFile, req.Certificates) {
		apt += `Acquire::https::CAInfo "` + bundleFile + `";` + "\n"
		env = BundleVariables(bundleFile)
	}
	if req.Volumes.SingleID {
		apt += `APT::Sandbox::User "root";` + "\n"
	}
	if len(req.Volumes.HostTrees) > 0 && os.WriteFile(ownFilesRun, ownFiles, 0o755) == nil {
		apt += `DPkg::Pre-Install-Pkgs:: "` + ownFilesRun + `";` + "\n"
	}
	if _, err := os.Stat("/etc/apt"); err == nil {
		_ = os.Mkdir("/etc/apt/apt.conf.d", 0o755)
		writeConfig("/etc/apt/apt.conf.d/zz-sandbox-mcp", apt)
	}
	return env
}
