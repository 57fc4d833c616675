package process

import (
	"fmt"
	"os"
	"strings"
)

// Name returns the name of a process's program, or "" if it cannot be told.
func Name(pid int) string {
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(name))
}
