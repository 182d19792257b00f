package testkit

import (
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
)

// makeRepository prints the last commit of main.
const makeRepository = `
git init -q -b main; git config user.name Test; git config user.email test@example.test; git config http.receivepack true
for text in first second; do echo $text >file; git add file; git commit -qm $text; done
git branch old HEAD~
git rev-parse HEAD`

// GitServer makes a repository in the empty folder dir, and returns `git
// http-backend` serving it, pushes included, at every path that ends in .git.
// Its file "file" says "second" at head, on main, and "first" on the branch old.
func GitServer(dir string) (_ http.Handler, head string, _ error) {
	if err := Need("git"); err != nil {
		return nil, "", err
	}
	cmd := exec.Command("sh", "-ec", makeRepository)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	head, err := output(cmd)
	git, _ := exec.LookPath("git")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, _, _ := strings.Cut(r.URL.Path, ".git/")
		backend := cgi.Handler{
			Path: git, Args: []string{"http-backend"}, Root: name + ".git",
			Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"},
		}
		backend.ServeHTTP(w, r)
	}), strings.TrimSpace(head), err
}
