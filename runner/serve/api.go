package serve

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/runner/internal/httpapi"
	"github.com/mqdrill/mqdrill/sim"
)

// ListenAPI serves the HTTP API on loopback until stop is called. The loop must be a real one.
func (s *Service) ListenAPI(address, token string) (url string, stop func(), err error) {
	at, err := httpapi.Address(address)
	if err != nil {
		return "", nil, err
	}
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", nil, errors.New("the API needs a token of printable ASCII, with no space")
	}
	l, err := net.Listen("tcp", at.String())
	if err != nil {
		return "", nil, fmt.Errorf("the API: %w", err)
	}
	server := &http.Server{
		Handler: s.handler(token), ErrorLog: log.New(io.Discard, "", 0), MaxHeaderBytes: 256 << 10, // room for MQTT's longest client identifier
		ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute,
	}
	go func() { _ = server.Serve(l) }() // it returns once it is closed
	return "http://" + l.Addr().String(), func() { _ = server.Close() }, nil
}

// handler is the HTTP API, for those who show the token as "Authorization: Bearer TOKEN".
func (s *Service) handler(token string) http.Handler {
	mux, want := s.routes(), sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(given)) // so that the time does not tell its length either
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || token == "" || !strings.EqualFold(scheme, "Bearer") {
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, refusal{http.StatusUnauthorized, errors.New("the token is missing or wrong")})
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// refusal is an error with its HTTP status.
type refusal struct {
	status int
	error
}

func notFound(what, name string) error {
	return refusal{http.StatusNotFound, fmt.Errorf("there is no %s %.100q", what, name)}
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if r, ok := errors.AsType[refusal](err); ok {
		status = r.status
	} else if errors.Is(err, gateways.ErrStandalone) {
		status = http.StatusConflict
	} else if errors.Is(err, sim.ErrDenied) {
		status = http.StatusForbidden
	}
	reply(w, status, httpapi.Failure{Error: err.Error()})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	_ = e.Encode(body) // the caller has gone
}

// none is the body of a call that has none.
type none struct{}

// call makes a handler of f, which runs on the loop. Reading and writing happen off it, so a slow caller holds up no client.
func call[In, Out any](s *Service, f func(*http.Request, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		var err error
		if _, bodiless := any(in).(none); !bodiless {
			err = readBody(w, r, &in)
		}
		if err == nil && !s.server.Loop().Do(func() { out, err = f(r, in) }) {
			err = refusal{http.StatusServiceUnavailable, errors.New("the server is shutting down")}
		}
		if _, bodiless := any(out).(none); err != nil {
			fail(w, err)
		} else if bodiless {
			w.WriteHeader(http.StatusNoContent)
		} else {
			reply(w, http.StatusOK, out)
		}
	}
}

func readBody[T any](w http.ResponseWriter, r *http.Request, into *T) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, httpapi.MaxRequest))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return refusal{http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over %d MiB", httpapi.MaxRequest>>20)}
	} else if err != nil {
		return err
	}
	// Neither may pass for an empty chain of authenticators, which lets everybody in.
	if text := bytes.TrimSpace(body); len(text) == 0 || string(text) == "null" {
		return errors.New("the call needs a body in JSON")
	}
	d := json.NewDecoder(bytes.NewReader(body))
	d.DisallowUnknownFields()
	err = d.Decode(into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok { // its message could quote part of a password
		return fmt.Errorf("the body is not JSON at byte %d", syntax.Offset)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(wrong.Value, " ")
		return fmt.Errorf("%s cannot be a JSON %s", strings.TrimSuffix("the body's "+wrong.Field, "'s "), kind)
	} else if err != nil {
		return fmt.Errorf("the body: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errors.New("the body goes on after its JSON")
	}
	return nil
}
