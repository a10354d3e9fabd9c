GO ?= go
# RUN picks tests or benchmarks by name: make interop RUN=Mosquitto
RUN ?= .
FUZZTIME ?= 1m

.PHONY: build test race lint interop bench fuzz

build:
	CGO_ENABLED=0 $(GO) build -o bin/mqdrill ./runner/cmd/mqdrill

test:
	$(GO) test ./...

race:
	$(GO) test -race ./...

lint:
	golangci-lint run ./...
	cd runner/interop && golangci-lint run ./...
	$(GO) vet ./...
	cd runner/interop && $(GO) vet ./...

# Erlang binds every interface while it boots, so the peers get a network of their own where the system allows one.
ISOLATE = $(shell for u in "unshare -n" "unshare -rn"; do \
	$$u ip link set lo up 2>/dev/null && echo "$$u sh -c 'ip link set lo up && exec \"\$$@\"' sh" && break; done)

bin/interop.test: build
	cd runner/interop && $(GO) test -c -o ../../$@ .

interop: bin/interop.test
	cd runner/interop && $(ISOLATE) ../../$< -test.v -test.timeout 15m -test.parallel 4 -test.run '$(RUN)'

bench: bin/interop.test
	cd runner/interop && $(ISOLATE) ../../$< -test.timeout 30m -test.run '^$$' -test.benchmem -test.bench '$(RUN)'

fuzz:
	@set -e; $(GO) test -list '^Fuzz' ./... | awk '/^Fuzz/ { t[n++] = $$1 } /^ok/ { while (n) print $$2, t[--n] }' | \
	grep -E '$(RUN)' | while read -r package target; do \
		echo "$$package $$target"; $(GO) test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $$package </dev/null; done
