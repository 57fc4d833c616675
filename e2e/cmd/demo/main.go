// Command demo is "make run": it delegates the task in $TASK, over MCP, to the pinned Harness in a throwaway home.
package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const (
	defaultTask = "Write a greeting to hello.txt, then check the file with a shell command."
	longestTurn = 30 * time.Minute
)

func main() { os.Exit(rig.Program(demo)) }

func demo(t rig.T) {
	task := cmp.Or(strings.TrimSpace(os.Getenv("TASK")), defaultTask)
	prompt := task
	realModel := strings.TrimSpace(os.Getenv("DEEPSEEK_API_KEY")) != ""
	if realModel {
		fmt.Println("model:   DeepSeek's, with your DEEPSEEK_API_KEY")
	} else {
		fmt.Println("model:   scripted, since DEEPSEEK_API_KEY is not set; it does the same whatever the task")
		prompt = scripted(task)
	}

	h := rig.Start(t, rig.Options{Bundles: []string{rig.Tools(t).Root}, RealModel: realModel})
	client := h.MCP(t).Named("make-run")
	client.Timeout = longestTurn + time.Minute
	fmt.Printf("server:  %s, on a real Harness in a throwaway home\n", client.URL)
	fmt.Printf("task:    %s\n\n", printable(task))

	result := client.Call(t, "dsh_run_prompt", rig.Object{"prompt": prompt, "cwd": h.Cwd, "timeoutMs": longestTurn.Milliseconds()})
	status := result.Get("status").Str
	fmt.Printf("dsh_run_prompt returned %s\n", printable(result.Get("@pretty").Raw))
	fmt.Printf("status:  %s\nanswer:  %s\n", status, printable(result.Get("text").Str))
	if status != "completed" {
		t.Errorf("The task did not complete: %s", printable(cmp.Or(result.Get("error").Str, result.Get("note").Str, status)))
	}
}

func scripted(task string) string {
	return model.Prompt(task,
		model.Write("hello.txt", "Hello from DeepSeek Harness.\n"),
		model.Bash("cat hello.txt"),
		model.Say("I wrote hello.txt, and it reads: "), model.EchoResult(),
	)
}

// printable keeps text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
