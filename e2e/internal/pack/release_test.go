package pack

import (
	"os"
	"strings"
	"testing"
)

func TestAPackageOverTheBudgetIsNotWritten(t *testing.T) {
	files, dir := map[string][]byte{"package.json": []byte(`{"version":"1.2.3"}`)}, t.TempDir()
	_, err := write(files, "linux-arm64", dir, 50)
	if written, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "over the budget of 50") || len(written) > 0 {
		t.Errorf("over the budget: %v, and it wrote %v", err, written)
	}
	if path, err := write(files, "linux-arm64", dir, SizeBudget); err != nil || !strings.HasSuffix(path, "dsh-mcp-1.2.3-linux-arm64.tgz") {
		t.Errorf("within the budget: %q, %v", path, err)
	}
}
