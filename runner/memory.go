package runner

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// serverMemory is the default budget of a command that serves others' clients.
const serverMemory = 512 << 20

// memoryValue is --memory, in bytes.
type memoryValue int

func memoryFlag(cmd *cobra.Command, preset int, help string) *int {
	cmd.Flags().Var((*memoryValue)(&preset), "memory", help)
	return &preset
}

func (*memoryValue) Type() string { return "SIZE" }

func (v *memoryValue) String() string {
	if *v == 0 {
		return ""
	}
	return fmt.Sprintf("%dMiB", *v>>20)
}

var memorySize = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?) ?([MG])I?B?$`)

func (v *memoryValue) Set(text string) error {
	const least = 64 << 20
	*v = 0
	if parts := memorySize.FindStringSubmatch(strings.ToUpper(text)); parts != nil {
		number, _ := strconv.ParseFloat(parts[1], 64) // the pattern is that of a number
		*v = memoryValue(number * map[string]float64{"M": 1 << 20, "G": 1 << 30}[parts[2]])
	}
	if *v < least {
		return errors.New("want a size of at least 64MiB, such as 2GiB")
	}
	return nil
}
