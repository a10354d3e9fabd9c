package runner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/runner/internal/httpapi"
	"github.com/mqdrill/mqdrill/runner/serve"
)

func ctlCommand() *cobra.Command {
	ctl := &cobra.Command{
		Use:   "ctl VERB",
		Short: "Control a running `serve` through its API",
		Long:  "Control a running `serve` through its API.\n\nIts address is --api or $" + apiVariable + ", and its token is $" + tokenVariable + ".",
		Example: `  mqdrill ctl clients mqtt --api 18083
  mqdrill ctl faults coap --net nbiot --fault drop:ACK:2`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("it needs a verb; see `mqdrill ctl --help`") },
	}
	address := ctl.PersistentFlags().String("api", "", "the API's `[HOST:]PORT`")
	verb := func(use, short string, run func(r remote, args []string) error) *cobra.Command {
		n := strings.Count(use, " ")
		cmd := &cobra.Command{Use: use, Short: short, Args: arguments(n, n), RunE: func(cmd *cobra.Command, args []string) error {
			return run(remote{cmd, cmp.Or(*address, os.Getenv(apiVariable))}, args)
		}}
		ctl.AddCommand(cmd)
		return cmd
	}
	verb("gateways", "List the gateways and their counts", remote.gateways)
	verb("start GATEWAY", "Bind a gateway's listeners", func(r remote, args []string) error {
		return r.send(http.MethodPost, pathOf(args[0], "start"), nil)
	})
	verb("stop GATEWAY", "End a gateway's sessions and free its ports", func(r remote, args []string) error {
		return r.send(http.MethodPost, pathOf(args[0], "stop"), nil)
	})
	verb("clients GATEWAY", "List a gateway's clients, their counts and their subscriptions", remote.clients)
	verb("kick GATEWAY CLIENT", "Disconnect a client and end its session", func(r remote, args []string) error {
		return r.send(http.MethodDelete, pathOf(args[0], "clients", args[1]), nil)
	})
	var qos uint8
	verb("subscribe GATEWAY CLIENT FILTER", "Subscribe for a client", func(r remote, args []string) error {
		return sendJSON(r, http.MethodPost, pathOf(args[0], "clients", args[1], "subscriptions"), gateways.Subscription{Filter: args[2], QoS: qos})
	}).Flags().Uint8Var(&qos, "qos", 0, "the QoS `N`")
	verb("unsubscribe GATEWAY CLIENT FILTER", "End a client's subscription", func(r remote, args []string) error {
		return r.send(http.MethodDelete, pathOf(args[0], "clients", args[1], "subscriptions")+"?filter="+url.QueryEscape(args[2]), nil)
	})
	var link *linkValue
	var aimed *[]string
	faults := verb("faults GATEWAY", "Replace a gateway's faults; --net clean ends them", func(r remote, args []string) error {
		if link.Spec == "" && len(*aimed) == 0 {
			return errors.New("give --net or --fault; --net clean ends the faults")
		}
		body := serve.Faults{Net: serve.Text(link.Spec)}
		for _, spec := range *aimed {
			body.Aimed = append(body.Aimed, serve.Text(spec))
		}
		return sendJSON(r, http.MethodPut, pathOf(args[0], "faults"), body)
	})
	link, aimed = netFlag(faults), faults.Flags().StringArray("fault", nil, "do `ACTION:[SIDE/]TYPE[:WHICH]` to a packet, as the proxy does")
	return ctl
}

// remote is the API of a running server.
type remote struct {
	cmd     *cobra.Command
	address string
}

// pathOf escapes dots too, as a client may be named "..".
func pathOf(segments ...string) string {
	path := "/v1/gateways"
	for _, s := range segments {
		path += "/" + strings.ReplaceAll(url.PathEscape(s), ".", "%2E")
	}
	return path
}

// exchange makes one call, and returns the body of a success.
func (r remote) exchange(method, path string, body []byte) ([]byte, error) {
	token := os.Getenv(tokenVariable)
	if r.address == "" || token == "" {
		return nil, fmt.Errorf("it needs the API's address in --api or $%s, and its token in $%s", apiVariable, tokenVariable)
	}
	address, err := httpapi.Address(r.address)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(r.cmd.Context(), method, "http://"+address.String()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	client := http.Client{Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, noVerdict(fmt.Errorf("no API answers at %s: %w", address, errors.Unwrap(err)))
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, serverMemory)); err != nil || response.StatusCode < http.StatusMultipleChoices {
		return body, err
	}
	var failure httpapi.Failure
	_ = json.Unmarshal(body, &failure) // the status will do
	return nil, errors.New(cmp.Or(failure.Error, "the API answered "+response.Status))
}

func (r remote) send(method, path string, body []byte) error {
	_, err := r.exchange(method, path, body)
	return err
}

func sendJSON[T any](r remote, method, path string, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return r.send(method, path, body)
}

func fetch[T any](r remote, path string) (value T, err error) {
	body, err := r.exchange(http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(body, &value)
	}
	return value, err
}

const countsHeading = "MESSAGES IN\tOUT\tBYTES IN\tOUT"

func countsRow(c gateways.Counts) string {
	return fmt.Sprintf("%d\t%d\t%d\t%d", c.MessagesIn, c.MessagesOut, c.BytesIn, c.BytesOut)
}

// cell keeps a client's text from breaking the table or reaching the terminal.
func cell(text string) string {
	return cmp.Or(words.Printable(strings.ReplaceAll(text, "\t", " ")), "-")
}

func (r remote) table(heading string) *tabwriter.Writer {
	table := tabwriter.NewWriter(r.cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, heading)
	return table
}

func (r remote) gateways([]string) error {
	states, err := fetch[[]serve.GatewayState](r, pathOf())
	if err != nil {
		return err
	}
	table := r.table("GATEWAY\tSTATE\tCLIENTS\t" + countsHeading + "\tLISTENERS")
	for _, g := range states {
		var urls []string
		for _, l := range g.Listeners {
			urls = append(urls, string(l.URL))
		}
		state := map[bool]string{false: "running", true: "stopped"}[g.Stopped]
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", cell(string(g.Name)), state, g.Clients, countsRow(g.Counts), cell(strings.Join(urls, " ")))
	}
	return table.Flush()
}

func (r remote) clients(args []string) error {
	table := r.table("CLIENT\tUSER\tADDRESS\t" + countsHeading + "\tSUBSCRIPTIONS")
	for after := ""; ; {
		page, err := fetch[httpapi.ClientPage](r, pathOf(args[0], "clients")+"?after="+url.QueryEscape(after))
		if err != nil {
			return err
		}
		for _, c := range page.Clients {
			var filters []string
			for _, s := range c.Subscriptions {
				filters = append(filters, s.Filter)
			}
			address := map[bool]string{false: "away", true: c.Address.String()}[c.Connected]
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", cell(c.ClientID), cell(c.Username), address, countsRow(c.Counts), cell(strings.Join(filters, " ")))
		}
		if page.Next <= after {
			return table.Flush()
		}
		after = page.Next
	}
}
