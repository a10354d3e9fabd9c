package reports

// Failure is one broken requirement.
type Failure struct {
	Requirement string `json:"requirement"`
	Level       Level  `json:"level"`
	Impact      Impact `json:"impact,omitempty"`
	// Unenforced is set when the rule binds the sender, we broke it on purpose,
	// and the target let that pass. People read it as "did not enforce".
	Unenforced bool   `json:"unenforced,omitempty"`
	Acceptable string `json:"acceptable"`
	Seen       string `json:"seen"`
	// Monitor is set when a monitor rule found it, and so `check` finds it in the capture.
	Monitor bool `json:"monitor,omitempty"`
	// AtMS is when the spec's body found it, in the transcript's time. A monitor marks a line instead.
	AtMS float64 `json:"at_ms,omitempty"`
	// InPassing is set when the spec does not cite the requirement.
	InPassing bool   `json:"in_passing,omitempty"`
	Known     string `json:"known,omitempty"` // why it is accepted
}

func (f Failure) String() string { return "expected " + f.Acceptable + "; seen: " + f.Seen }

// Requirement is one entry of a suite's catalogue, with its verdict.
type Requirement struct {
	Suite   string  `json:"suite"`
	ID      string  `json:"id"`
	Level   Level   `json:"level"`
	Verdict Verdict `json:"verdict"`
	Section string  `json:"section"`
	Binds   string  `json:"binds"` // "client", "server", "both", or a role of the protocol
	Summary string  `json:"summary"`
	// Unnumbered is set if its standard numbers its statements, and this is not one of those.
	Unnumbered bool `json:"unnumbered,omitempty"`
	// Unobservable says why the wire cannot show it.
	Unobservable string `json:"unobservable,omitempty"`
	// Unjudged says why no spec or monitor judges it, although the wire could show it.
	Unjudged string `json:"unjudged,omitempty"`
	// Impact is that of breaking it, unless what was seen shows another.
	Impact Impact `json:"-"`
}

// Plot shows measured times over the windows in which they are allowed.
type Plot struct {
	Title string `json:"title"`
	Marks []Mark `json:"marks"`
}

// Mark is one measured time and its window, in seconds.
type Mark struct {
	Label    string  `json:"label"`
	Measured float64 `json:"measured"`
	Earliest float64 `json:"earliest"`
	Latest   float64 `json:"latest"`
}
