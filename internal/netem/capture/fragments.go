package capture

import (
	"net/netip"
	"time"

	"github.com/gopacket/gopacket/layers"
)

const (
	maxDatagram = 65535
	// fragmentLife is how long a host waits for the rest of a datagram (RFC 8200 section 4.5).
	fragmentLife = time.Minute
	// maxAssemblies bounds the datagrams that are incomplete at once.
	maxAssemblies = 128
)

type fragmentKey struct {
	src, dst netip.Addr
	protocol layers.IPProtocol
	id       uint32
}

type assembly struct {
	key     fragmentKey
	started time.Duration
	data    []byte
	have    [(maxDatagram + 7) / 8]bool // for each unit of eight bytes
	units   int
	size    int // known once the last fragment has come
	intact  int // where the snap length first cut a fragment
}

// defragmenter joins the fragments of IPv4 and IPv6 alike. gopacket's serves IPv4 only.
type defragmenter struct {
	open []*assembly // oldest first
}

// add takes a fragment. If that completes its datagram, add puts the whole in d and returns true.
func (f *defragmenter) add(d *datagram, id uint32, offset int, more bool, now time.Duration) bool {
	end := offset + len(d.data) + d.missing
	if end > maxDatagram || more && end%8 != 0 {
		return false
	}
	key := fragmentKey{d.src, d.dst, d.protocol, id}
	i := len(f.open) - 1
	for i >= 0 && (f.open[i].key != key || now-f.open[i].started > fragmentLife) {
		i--
	}
	if i < 0 {
		if len(f.open) == maxAssemblies {
			f.open = f.open[1:]
		}
		i, f.open = len(f.open), append(f.open, &assembly{key: key, started: now, size: -1, intact: maxDatagram})
	}
	a := f.open[i]
	a.data = append(a.data, make([]byte, max(end-len(a.data), 0))...)
	copy(a.data[offset:], d.data)
	for unit := offset / 8; unit < (end+7)/8; unit++ {
		if !a.have[unit] {
			a.have[unit] = true
			a.units++
		}
	}
	if d.missing > 0 {
		a.intact = min(a.intact, end-d.missing)
	}
	if !more {
		a.size = end
	}
	if a.size != len(a.data) || a.units != (a.size+7)/8 {
		return false
	}
	f.open = append(f.open[:i], f.open[i+1:]...)
	d.data = a.data[:min(a.size, a.intact)]
	d.missing = a.size - len(d.data)
	return true
}
