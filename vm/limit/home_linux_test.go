package limit

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLocate(t *testing.T) {
	const (
		v2 = "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
		v1 = "40 32 0:35 /box /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
			"41 32 0:36 /box /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
	)
	for name, test := range map[string]struct {
		memberships, mounts string
		want                []home
	}{
		"v2":                       {"0::/user.slice/a:b.scope\n", v2, []home{{dir: "/sys/fs/cgroup/user.slice/a:b.scope", unified: true}}},
		"outside the namespace":    {"0::/../other\n", v2, nil},
		"mounted from outside it":  {"0::/\n", "35 24 0:30 /../.. /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n", nil},
		"v1, part of it mounted":   {"3:cpuset:/box\n2:cpu,cpuacct:/box/in\n", v1, []home{{dir: "/sys/fs/cgroup/cpu,cpuacct/in", controllers: []controller{cpu}}}},
		"v1, another part mounted": {"2:cpu,cpuacct:/boxes\n", v1, nil},
		"not mounted":              {"4:memory:/\n0::/\n", v1, nil},
	} {
		if diff := cmp.Diff(test.want, locate(test.memberships, test.mounts), cmp.AllowUnexported(home{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
