package drivers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/qemu"
)

func (o Options) surveyVM(ctx context.Context, mayBoot bool) (detail string, _ error) {
	const emulated = "; until then VMs are emulated, which is slow, and isolation auto takes a container"
	driver, err := o.Open(QEMU)
	if err != nil {
		return "", err
	}
	if err := driver.(*qemu.Driver).Installed(); err != nil {
		return "", err
	}
	if fix := kvmFix(unix.Access("/dev/kvm", unix.R_OK|unix.W_OK)); fix != "" {
		return fix + emulated, nil
	}
	if !mayBoot {
		return "QEMU and /dev/kvm are there; `sandbox-mcp doctor --isolation vm` boots one", nil
	}
	info, err := driver.Prepare(ctx)
	if err == nil && !info.Accelerated {
		detail = "/dev/kvm opens, but no guest boots on it; if this host is a VM itself, turn on nested virtualization for it" + emulated
	}
	return detail, err
}

// kvmFix takes the outcome of asking for access to /dev/kvm.
func kvmFix(access error) string {
	switch {
	case access == nil:
		return ""
	case errors.Is(access, fs.ErrNotExist):
		return "there is no /dev/kvm; turn on VT-x or AMD-V in the firmware (in a VM: nested virtualization), then run `sudo modprobe kvm_intel` or `kvm_amd`"
	default:
		return "you may not use /dev/kvm; run `sudo usermod -aG kvm $USER` and log in again"
	}
}

// surveyContainer starts one with no image: where namespaces are restricted, they can be made but not used.
func (o Options) surveyContainer(ctx context.Context, scratch string) error {
	driver, err := o.Open(Container)
	if err != nil {
		return err
	}
	guest, err := vm.Boot(ctx, driver, vm.Spec{Dir: scratch, CPUs: 1, Memory: 256 << 20, Disk: 1 << 30}, wire.SetupRequest{})
	if err == nil {
		guest.Kill()
		return nil
	}
	program, _ := os.Executable() // it has only just been needed
	if fix := namespaceFix("/proc/sys", program); fix != "" {
		return errors.New(fix)
	}
	return err
}

// namespaceFix names the setting below sysctl that forbids user namespaces, if one does.
func namespaceFix(sysctl, program string) string {
	is := func(name, value string) bool {
		text, _ := os.ReadFile(filepath.Join(sysctl, strings.ReplaceAll(name, ".", "/"))) // not every kernel has it
		return strings.TrimSpace(string(text)) == value
	}
	turnOn := func(setting string) string {
		return fmt.Sprintf("user namespaces are turned off; run: echo %s | sudo tee /etc/sysctl.d/60-sandbox-mcp.conf && sudo sysctl --system", setting)
	}
	switch {
	case is("user.max_user_namespaces", "0"):
		return turnOn("user.max_user_namespaces=15000")
	case is("kernel.unprivileged_userns_clone", "0"):
		return turnOn("kernel.unprivileged_userns_clone=1")
	case is("kernel.apparmor_restrict_unprivileged_userns", "1"):
		const file = "/etc/apparmor.d/sandbox-mcp"
		profile := fmt.Sprintf(`abi <abi/4.0>, profile sandbox-mcp %q flags=(unconfined) { userns, }`, program)
		return fmt.Sprintf("AppArmor forbids user namespaces; allow them for this program alone: echo %s | sudo tee %s && sudo apparmor_parser -r %[2]s",
			shell.Quote(profile), file)
	}
	return ""
}
