package netem

import (
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// doorman keeps other sites' web pages from using a visitor's browser to reach a WebSocket listener.
type doorman struct {
	named  []string
	secure bool // the listener has TLS

	mu     sync.Mutex
	logged []string
}

// maxLogged is how many origins a listener logs the refusal of, each once.
const maxLogged = 100

// admits reports whether a request may be upgraded. If not, it has answered it.
func (d *doorman) admits(w http.ResponseWriter, r *http.Request) bool {
	origin := r.Header.Get("Origin")
	isNamed := func(name string) bool { return name == "*" || strings.EqualFold(strings.TrimSuffix(name, "/"), origin) }
	if slices.ContainsFunc(d.named, isNamed) || !d.foreignPage(origin, r) {
		return true
	}
	origin = fmt.Sprintf("%.200s", origin)
	why := fmt.Sprintf("Origin %q may be another site's web page; to let it in, add origin=%s to the parameters of the listener's URL",
		origin, url.QueryEscape(origin))
	d.mu.Lock()
	if len(d.logged) < maxLogged && !slices.Contains(d.logged, origin) {
		d.logged = append(d.logged, origin)
		log.Printf("refused a WebSocket from %s: %s", r.RemoteAddr, why)
	}
	d.mu.Unlock()
	http.Error(w, why, http.StatusForbidden)
	return false
}

// foreignPage reports whether a browser could have sent this Origin for a page from elsewhere.
// Any site can make its page's origin "null". None can make it file://, or a word without a scheme.
func (d *doorman) foreignPage(origin string, r *http.Request) bool {
	scheme, _, hasScheme := strings.Cut(strings.ToLower(origin), "://")
	if !hasScheme {
		return scheme == "null"
	}
	if slices.Contains([]string{"file", "ws", "wss"}, scheme) {
		return false
	}
	u, err := url.Parse(origin)
	if err != nil {
		return true
	}
	host := strings.ToLower(u.Hostname())
	addr, notAddr := netip.ParseAddr(host)
	if host == "localhost" || strings.HasSuffix(host, ".localhost") || addr.IsLoopback() {
		return false
	}
	// Libraries give the host that they dial. A page has that origin too if its site has pointed its own name at us,
	// which it cannot do with an address, or under TLS. A page cannot change its browser's User-Agent.
	dialled := (&url.URL{Host: r.Host}).Hostname()
	rebound := notAddr != nil && !d.secure && strings.HasPrefix(r.UserAgent(), "Mozilla/")
	return !strings.EqualFold(host, dialled) || rebound
}
