package coap

import (
	"net/netip"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
)

// place is a path on a server, whichever flow leads there. The empty path stands for all of them.
type place struct {
	server netip.AddrPort
	path   string
}

// deletion is a DELETE that was answered with 2.02.
type deletion struct {
	request *request
	at      time.Duration
}

// placeOf returns what a request to one end of the flow is about.
func (f *flow) placeOf(r *request, to codec.Side) place {
	if to == codec.Client {
		return place{f.e.Flow.Client, r.Options.Path()}
	}
	return place{f.w.Witness.Server(f.e.Flow), r.Options.Path()}
}

// mayCreate notes a request that could bring a resource back, when it is sent and again when it is answered.
func (f *flow) mayCreate(r *request, to codec.Side) {
	if r.Code == coap.GET || r.Code == coap.FETCH || r.Code == coap.DELETE {
		return
	}
	at := f.placeOf(r, to)
	if r.Code == coap.POST { // the server chooses what it creates
		at.path = ""
	}
	f.created.put(at, f.e.Frame)
}

// followDeletions takes the response in hand, which surely answers r.
func (f *flow) followDeletions(r *request) {
	f.mayCreate(r, f.e.From)
	switch {
	case r.Code == coap.DELETE && f.m.Code == coap.Deleted:
		f.deletions.put(f.placeOf(r, f.e.From), &deletion{r, f.e.At})
	case r.Code == coap.GET && f.m.Code.IsSuccess():
		at := f.placeOf(r, f.e.From)
		if d := f.deletions.get(at); d != nil && r.frame > d.request.frame { // it is there after all
			f.created.put(at, f.e.Frame)
		}
	}
}

// outlivesDeletion judges a new 2.xx notification against the DELETEs of all flows (RFC 7641, 4.2).
//
// One such notification may have been waiting its turn, and a server that has the resource back at once may skip the 4.04.
// So it takes two, and ACK_TIMEOUT. After that it does not matter if a capture has missed the 4.04 or a later PUT: the observation had to end.
func (f *flow) outlivesDeletion(o *observation) {
	r := o.registration
	at := f.placeOf(r, f.e.From)
	d := f.deletions.get(at)
	if d == nil || d.request.frame < r.frame || d.request.Options.Target() != r.Options.Target() ||
		max(f.created.get(at), f.created.get(place{server: at.server})) > d.request.frame {
		return
	}
	if o.outlived != d {
		o.outlived = d
	} else if f.since(d.at) >= f.parameters.ACKTimeout {
		f.w.Fail(f.e, f.e.From, "RFC7641-4.2-3", "4.04, and the end of the observation, after a DELETE that drew 2.02",
			"%v notifications go on %.1f s later, and nothing was seen to create the resource again", f.m.Code, f.since(d.at).Seconds())
	}
}
