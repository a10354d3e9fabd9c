GO ?= go
# RUN picks tests or benchmarks by name: make interop RUN=Mosquitto
RUN ?= .
FUZZTIME ?= 1m
ROUNDS ?= 20

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.PHONY: build test race lint interop cluster mutants soak reach soundness bench fuzz tables dist

build:
	CGO_ENABLED=0 $(GO) build -o bin/mqdrill ./runner/cmd/mqdrill

# `make lint` vets the code.
test:
	$(GO) test -vet=off ./...

race:
	$(GO) test -race ./...

lint:
	golangci-lint run ./...
	cd runner/interop && golangci-lint run ./...
	$(GO) vet ./...
	cd runner/interop && $(GO) vet ./...
	actionlint docs/examples/github-actions.yml

# Erlang binds every interface while it boots, so the peers get a network of their own where the system allows one.
ISOLATE = $(shell for u in "unshare -n" "unshare -rn"; do \
	$$u ip link set lo up 2>/dev/null && echo "$$u sh -c 'ip link set lo up && exec \"\$$@\"' sh" && break; done)

.PHONY: bin/image
bin/image:
	cd runner/interop && $(GO) build -o ../../$@ ./image

bin/interop.test: build bin/image
	cd runner/interop && $(GO) build -o ../../bin/adapters ./adapters
	cd runner/interop && $(GO) test -c -o ../../$@ .

interop: bin/interop.test
	cd runner/interop && $(ISOLATE) ../../$< -test.v -test.timeout 15m -test.parallel 4 -test.run '$(RUN)'

# The examples of a three-node RabbitMQ, which make a network of their own. They take minutes, so CI leaves them out.
cluster: bin/interop.test
	cd runner/interop && MQDRILL_CLUSTER=1 ../../$< -test.v -test.timeout 40m -test.run '^TestRabbitMQCluster$$/$(RUN)'

# Mutants of Mosquitto and libcoap, from Debian's source. They take a while, so CI leaves them out.
MUTANTS = runner/interop/mutants/readings bin/mutants
mutants:
	cd runner/interop && $(GO) build -o ../../bin/mutate ./mutants
	nice bin/mutate -build $(MUTANTS)
	$(ISOLATE) nice bin/mutate -run '$(RUN)' $(MUTANTS)

# The same tests again and again, on a lossy link and with the cores busy. The report of a run that differs stays in bin/_artifacts.
soak: bin/interop.test
	for core in $$(seq $$(getconf _NPROCESSORS_ONLN)); do yes >/dev/null & busy="$$busy $$!"; done; trap "kill $$busy" EXIT; trap exit INT TERM; \
	cd runner/interop && MQDRILL_NET=lossy $(ISOLATE) ../../$< -test.v -test.timeout 12h -test.parallel 4 -test.run '$(RUN)' \
		-test.count $(ROUNDS) -test.artifacts -test.outputdir $(CURDIR)/bin

# How many of our defects explore finds in CASES histories each, and that it finds nothing in CASES against each suite's sound servers.
reach: CASES ?= 5000
reach:
	MQDRILL_CASES=$(CASES) $(GO) test -v -timeout 3h -run 'TestReach/$(RUN)' ./runner/internal/explore

soundness: CASES ?= 125000
soundness:
	mkdir -p bin && MQDRILL_CASES=$(CASES) MQDRILL_SEED=$(SEED) $(GO) test -v -timeout 3h -run 'TestSoundness/$(RUN)' -artifacts -outputdir $(CURDIR)/bin ./runner/internal/explore

bench: bin/interop.test
	cd runner/interop && $(ISOLATE) ../../$< -test.timeout 30m -test.run '^$$' -test.benchmem -test.bench '$(RUN)'

tables:
	rm -rf bin/reports
	MQDRILL_KEEP=$(CURDIR)/bin/reports $(MAKE) interop
	cd runner/interop && $(GO) run ./tables ../../bin/mqdrill ../../bin/reports ../../docs

fuzz:
	@set -e; $(GO) test -list '^Fuzz' ./... | awk '/^Fuzz/ { t[n++] = $$1 } /^ok/ { while (n) print $$2, t[--n] }' | \
	grep -E '$(RUN)' | while read -r package target; do \
		echo "$$package $$target"; $(GO) test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $$package </dev/null; done

# Static archives, an OCI image of those for Linux, and their checksums. Windows gets a zip, which git can write.
dist: bin/image
	rm -rf dist && mkdir dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; name=mqdrill_$(VERSION)_$${os}_$${platform#*/}; echo $$name; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$${platform#*/} $(GO) build -trimpath -o dist/$$name/ \
			-ldflags '-s -w -X github.com/mqdrill/mqdrill/runner.version=$(VERSION)' ./runner/cmd/mqdrill; \
		cp -R README.md CHANGELOG.md docs dist/$$name/; \
		if [ $$os = windows ]; then \
			git archive -o dist/$$name.zip --prefix=$$name/ --add-file=dist/$$name/mqdrill.exe HEAD README.md CHANGELOG.md docs; \
		else tar -C dist -czf dist/$$name.tar.gz $$name; fi; \
		if [ $$os = linux ]; then binaries="$$binaries $${platform#*/}=dist/$$name/mqdrill"; fi; done; \
	if [ -n "$$binaries" ]; then bin/image dist/mqdrill_$(VERSION)_oci.tar $(VERSION) $$binaries; fi; \
	rm -r dist/*/
	cd dist && shasum -a 256 mqdrill_* >SHA256SUMS
