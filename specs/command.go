package specs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/mqdrill/mqdrill/specs/shell"
)

// hookTimeout is how long a hook may run.
const hookTimeout = 2 * time.Minute

// Command is a line for the system's shell: a hook, or a client to start.
type Command struct {
	Text string
	Line int
}

// UnmarshalYAML implements [yaml.Unmarshaler]. Variables are left to the shell.
func (c *Command) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf("line %d: a command is one piece of text; put it in quotes", node.Line)
	}
	*c = Command{node.Value, node.Line}
	return nil
}

// Run runs a hook to its end. What it leaves in the background, such as a restarted broker, lives on.
func (c Command) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	// A pipe would break under a daemon that inherits it.
	log, err := os.CreateTemp("", "mqdrill-hook-")
	if err != nil {
		return err
	}
	defer os.Remove(log.Name())
	defer log.Close()
	cmd := shell.Command(ctx, c.Text)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); err != nil {
		var out shell.Tail
		size, _ := log.Seek(0, io.SeekEnd)
		_, _ = io.Copy(&out, io.NewSectionReader(log, 0, size))
		return fmt.Errorf("%w: %s", err, out.String())
	}
	return nil
}

// process is a client that a spec started.
type process struct {
	cmd    *exec.Cmd
	output shell.Tail
	cancel context.CancelFunc
	done   chan struct{}
}

// startProcess starts a command whose placeholders, such as {url}, are filled in
// from vars. Their values hold nothing that a shell would act on. They are in
// the environment too, as MQDRILL_URL and so on.
func startProcess(line string, vars map[string]string, exited func(*process)) (*process, error) {
	env := os.Environ()
	for name, value := range vars {
		line = strings.ReplaceAll(line, "{"+name+"}", value)
		env = append(env, "MQDRILL_"+strings.ToUpper(name)+"="+value)
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{cmd: shell.Command(ctx, line), cancel: cancel, done: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = env, &p.output, &p.output
	// Standard input stays open, as many clients quit at its end.
	_, err := p.cmd.StdinPipe()
	if err = errors.Join(err, p.cmd.Start()); err != nil {
		cancel()
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // the state is kept in the command
		close(p.done)
		exited(p)
	}()
	return p, nil
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) stop() {
	_ = p.cmd.Cancel() // also what the shell left in the background
	p.cancel()
	<-p.done
}
