package lwm2m

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"net/url"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var packageMagic = []byte("mqdrill firmware\n")

// FirmwarePackage returns a package of a few blocks that the reference client installs.
func FirmwarePackage() []byte {
	image := append(bytes.Clone(packageMagic), carrier.Lines("image", 2500)...)
	return binary.BigEndian.AppendUint32(image, crc32.ChecksumIEEE(image))
}

// setProgress moves the state machine of E.6.1.
func (c *client) setProgress(state, result int64) {
	c.store.put(lwm2m.FirmwareState, lwm2m.Int(state))
	c.store.put(lwm2m.UpdateResult, lwm2m.Int(result))
	c.review()
}

func (c *client) abandonDownload() {
	if e := c.download; e != nil {
		c.download = nil
		e.Close()
	}
}

// push takes a whole package.
func (c *client) push(image []byte) {
	c.abandonDownload()
	end := len(image) - crc32.Size
	switch {
	case len(image) == 0 || bytes.Equal(image, []byte{0}):
		c.progress(lwm2m.Idle, lwm2m.Initial)
	case !bytes.HasPrefix(image, packageMagic):
		c.progress(lwm2m.Idle, lwm2m.UnsupportedPackage)
	case crc32.ChecksumIEEE(image[:end]) != binary.BigEndian.Uint32(image[end:]):
		c.progress(lwm2m.Idle, lwm2m.IntegrityFailure)
	default:
		c.progress(lwm2m.Downloaded, lwm2m.Initial)
	}
}

// pull fetches a package.
func (c *client) pull(uri string) {
	c.abandonDownload()
	u, err := url.Parse(uri)
	switch {
	case uri == "":
		c.progress(lwm2m.Idle, lwm2m.Initial)
	case err != nil || u.Host == "":
		c.progress(lwm2m.Idle, lwm2m.InvalidURI)
	case u.Scheme != "coap" && u.Scheme != "coaps" || c.env.Reach == nil:
		c.progress(lwm2m.Idle, lwm2m.UnsupportedProtocol)
	default:
		c.fetch(u)
	}
}

func (c *client) fetch(u *url.URL) {
	dial, err := c.env.Reach(u.String())
	if err != nil {
		c.progress(lwm2m.Idle, lwm2m.InvalidURI)
		return
	}
	c.progress(lwm2m.Downloading, lwm2m.Initial)
	e := carrier.Dial(c.env, dial, carrier.Config{Rand: c.env.Rand, Parameters: c.config.Parameters})
	c.download = e
	e.Request(coap.Request(coap.GET, u.RequestURI()), func(m coap.Message, err error) {
		if c.download != e {
			return
		}
		c.abandonDownload()
		switch {
		case err != nil:
			c.progress(lwm2m.Idle, lwm2m.ConnectionLost)
		case m.Code != coap.Content:
			c.progress(lwm2m.Idle, lwm2m.InvalidURI)
		default:
			c.push(m.Payload)
		}
	})
}

func (c *client) install() coap.Code {
	if c.store.get(lwm2m.FirmwareState).Int != lwm2m.Downloaded {
		return coap.MethodNotAllowed
	}
	c.progress(lwm2m.Updating, lwm2m.Initial)
	c.env.After(bootTime, func() {
		c.restart(0)
		c.progress(lwm2m.Idle, lwm2m.Updated)
	})
	return coap.Changed
}
