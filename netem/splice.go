package netem

import (
	"fmt"
	"io"
	"net"
	"sync"
)

// Splice relays plain TCP from one address to another and leaves the copying to
// the kernel, for a proxy that neither impairs nor watches. failed is told of each
// connection that the far end refuses.
func Splice(listen, target string, failed func(error)) (Listener, error) {
	l, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", listen, cause(err))
	}
	go Sockets{}.acceptAll(Endpoint{}, l, func(near *wire) {
		defer near.raw.Close()
		far, err := dialPlain(Endpoint{Address: target})
		if err != nil {
			failed(fmt.Errorf("%w to %s: %w", ErrUnreachable, target, cause(err)))
			return
		}
		defer far.raw.Close()
		keepInCache(near.raw)
		keepInCache(far.raw)
		var wg sync.WaitGroup
		for _, ends := range [][2]*wire{{near, far}, {far, near}} {
			wg.Go(func() {
				if _, err := io.Copy(ends[0].raw, ends[1].raw); err != nil {
					near.close(true)
					far.close(true)
				}
				_ = ends[0].finish()
			})
		}
		wg.Wait()
	})
	return netListener{l}, nil
}

// keepInCache keeps a loopback socket's buffers small. The megabytes that the kernel
// would grow them to only push the data out of the CPU's cache; a distant peer needs them.
func keepInCache(c net.Conn) {
	const size = 256 << 10
	if tcp, ok := c.(*net.TCPConn); ok && addrOf(c.RemoteAddr()).Addr().IsLoopback() {
		_, _ = tcp.SetReadBuffer(size), tcp.SetWriteBuffer(size) // only speed depends on them
	}
}
