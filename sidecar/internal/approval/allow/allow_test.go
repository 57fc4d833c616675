package allow

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/fault"
)

func testRules(t testing.TB) Rules {
	t.Helper()
	rules, err := Parse([]string{"npm install", "\ufeff go  test\r\n", "tail", `git commit -m 'a b'`})
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

var granted = []string{
	"npm install",
	"  npm \t install  \n",
	"npm install --save-dev @scope/pkg@^1.2 ./local",
	`"npm" 'install' "a b" '*' "x"'y'z ''`,
	`npm install 'a; rm x' "b && c" 'd\e' '$HOME' "~" a#b HEAD~1 汉字`,
	"npm install 'two\nlines'",
	"npm install && go test ./...",
	"npm install || go test",
	"npm install; go test;",
	"npm install\n\ngo test",
	"npm install &&\ngo test",
	"go test 2>&1 | tail -n 5",
	"go test |& tail",
	"go test >/dev/null 2>/dev/null </dev/null",
	"go test &>/dev/null",
	"npm >&2 install",
	`git commit -m "a b" -q`,
}

var notGranted = map[string][]string{
	"another command": {
		"", " ", "npm", "npm uninstall", "npm installx", "npm install-test", "NPM install", "npm -g install", "'npm install'",
		"./npm install", "/tmp/npm install", "sudo npm install", "env npm install", "bash -c 'npm install'", "git commit -m a b",
	},
	"another part": {
		"npm install; rm x", "npm install && rm x", "rm x || npm install", "npm install | sh", "npm install |& sh",
		"npm install\nrm x", "cd / && npm install", "npm install && go test && tail && rm x", `npm install "a"#;rm x`,
	},
	"a substitution": {
		"npm install $(id)", "npm install `id`", `npm install "$(id)"`, "npm install <(id)", "npm install >(id)", "npm install $X",
		`npm install "$X"`, "npm install ${X:-a}", "npm install $((1))", "npm install $[1]", `npm install $'\x41'`, `npm install $"a"`,
		"$X install", "npm install $",
	},
	"an expansion": {
		"npm install *", "npm install a?", "npm install [ab]", "npm install {a,b}", "npm install ~", "npm install a=~/b",
		"npm install @(a|b)", "np? install", "{npm,install}",
	},
	"a file": {
		"npm install >x", "npm install >>x", "npm install 2>x", "npm install &>x", "npm install >&x", "npm install >|x",
		"npm install <x", "npm install <>/dev/null", "npm install >/dev/null/../x", "npm install >/dev/nullx", `npm install >/dev/null"x"`,
		"npm install <<<a", "npm install <<E\na\nE", "npm install 3>&1", "npm install >&3", "npm install {fd}>&1", ">x", ">/dev/null",
		"npm install && go test >x",
	},
	"an assignment": {
		"PATH=. npm install", "PATH=.; npm install", "export PATH=.; npm install", "a[0]=1 npm install",
	},
	"control flow": {
		"npm install &", "npm install & go test", "! npm install", "(npm install)", "{ npm install; }", "time npm install",
		"coproc npm install", "npm() { go test; }", "if go test; then npm install; fi", "for PATH in .; do npm install; done",
		"while go test; do tail; done", "[[ a ]] && npm install", "((PATH=1)); npm install",
	},
	"unclear text": {
		"npm install 'a", "npm install &&", "npm install ;;", `npm install \; rm x`, `np\m install`, "npm install \\\n a",
		`npm install "a\"; rm x"`, "npm install # a", "# a\nnpm install", "npm install\rrm x", "npm\rinstall", "npm install\x00",
		"npm\u00a0install", "npm install \u202e", "npm install \xff", "npm install " + strings.Repeat("a", maxBytes),
	},
}

func TestBash(t *testing.T) {
	rules := testRules(t)
	for _, command := range granted {
		if !rules.Grant("bash", command) {
			t.Errorf("%q is not granted", command)
		}
		if rules.Grant("write", command) || (Rules{}).Grant("bash", command) {
			t.Errorf("%q is granted to another tool, or with no rule", command)
		}
	}
	for why, commands := range notGranted {
		for _, command := range commands {
			if rules.Grant("bash", command) {
				t.Errorf("%q is granted, though it has %s", command, why)
			}
		}
	}
}

// No program can be found, so bash only reports what it would have started.
func TestBashStartsWhatWeRead(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil || exec.Command(bash, "-c", "((BASH_VERSINFO >= 4))").Run() != nil {
		t.Skip("needs bash 4")
	}
	for _, command := range granted {
		dir, status := t.TempDir(), "0"
		if strings.Contains(command, "||") {
			status = "1"
		}
		cmd := exec.Command(bash, "-c", `command_not_found_handle() { printf '%s\0' "$@" >$BASHPID; return `+status+"; }\n"+command)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir}
		output, _ := cmd.CombinedOutput()
		var started, read []string
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, file := range files {
			words, _ := os.ReadFile(file)
			started = append(started, string(words))
		}
		for _, words := range bashParts(command) {
			read = append(read, strings.Join(words, "\x00")+"\x00")
		}
		slices.Sort(started)
		if slices.Sort(read); !slices.Equal(started, read) {
			t.Errorf("%q: bash started %q, and we read %q. %s", command, started, read, output)
		}
	}
}

func TestPowerShell(t *testing.T) {
	rules := testRules(t)
	for command, want := range map[string]bool{
		"npm install": true, "npm  install -D a@1.2 ..\\b C:/c --x=y\r\n": true,
		"": false, "npm ci": false, "npm install; rm x": false, "npm install && go test": false, "npm install (rm x)": false,
		"npm install $x": false, "npm install @x": false, "npm install `\nx": false, "npm install\nrm x": false,
		"npm install\rrm x": false, "npm install 'a&calc'": false, "npm install --% %x%": false, "npm install >x": false,
		// PowerShell takes curly quotes for quotes, so bash's reading of this would be wrong.
		"npm install 'a’; rm x; ‘b'": false,
	} {
		if got := rules.Grant("pwsh", command); got != want {
			t.Errorf("%q: got %v", command, got)
		}
	}
}

func TestARuleIsTheLeadingWordsOfOneCommand(t *testing.T) {
	for _, rule := range []string{"", " ", `""`, "*", "npm run *", "Bash(npm:*)", "a && b", "a; b", "a &", "! a", "a >x", "A=1 a", "a $X", "a 'b"} {
		if _, err := Parse([]string{"ls", rule}); !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "not the leading words") {
			t.Errorf("%q: got %v", rule, err)
		}
	}
	if _, err := Parse([]string{"printf"}); err == nil || !strings.Contains(err.Error(), "can set variables") {
		t.Errorf("printf -v PATH would be granted: %v", err)
	}
	if _, err := Parse(slices.Repeat([]string{"ls"}, maxRules+1)); !fault.Is(err, fault.LimitExceeded) {
		t.Errorf("got %v", err)
	}
}

// FuzzGrant holds the parser to a second reading of the same rules, made of regular expressions.
func FuzzGrant(f *testing.F) {
	for _, command := range granted {
		f.Add(command)
	}
	for _, commands := range notGranted {
		for _, command := range commands {
			f.Add(command)
		}
	}
	token := regexp.MustCompile(`^[ \t]*(?:(?P<redirect>[012]?>&[ \t]*[12]|(?:[012]?(?:>>|>|<)|&>)[ \t]*/dev/null)|(?P<join>&&|\|\||\|&|[|;\n]|$)|` +
		`(?P<word>(?:'[^']*'|"[^"$\\\x60]*"|[^\s'"$\\\x60;&|<>()*?\[{])+))`)
	unquote := regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	rules := testRules(f)
	f.Fuzz(func(t *testing.T, command string) {
		if !rules.Grant("bash", command) {
			return
		}
		var words []string
		for rest := command + "\n"; rest != ""; {
			match := token.FindStringSubmatch(rest)
			if match == nil {
				t.Fatalf("granted, though %q is not plain", rest)
			}
			rest = rest[len(match[0]):]
			redirect, word := match[1], match[3]
			switch {
			case strings.HasPrefix(word, "#"), redirect != "" && !strings.ContainsAny(rest[:1], " \t\n;&|<>"):
				t.Fatalf("granted, with a comment or a file before %q", rest)
			case word != "":
				words = append(words, unquote.ReplaceAllString(word, "$1$2"))
			case redirect == "" && len(words) > 0:
				if !rules.lead(words) {
					t.Fatalf("granted, though no rule leads %q", words)
				}
				words = nil
			}
		}
	})
}
