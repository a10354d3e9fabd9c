package jt808_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/vectors"
)

// TestOtherLibrariesFrames holds the codec to the test data of jt808-server and SmallChi/JT808.
func TestOtherLibrariesFrames(t *testing.T) {
	dir := os.Getenv("MQDRILL_CAPTURES")
	if dir == "" {
		t.Skip("MQDRILL_CAPTURES is not set")
	}
	table, err := os.ReadFile(filepath.Join(dir, "jt808-frames.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	pair := regexp.MustCompile(`\w+=('[^']*'|\[[^\]]*\]|\S+)`)
	rows := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
	for i, line := range rows {
		row := strings.Split(line, "\t")
		packet := vectors.Hex(row[0])
		from := codec.Side(packet[1] >> 7)
		m, err := jt808.Decode(from, packet)
		if err != nil {
			t.Errorf("line %d: %v", i+2, err)
			continue
		}
		edition, digits := m.Edition, fmt.Sprintf("%x", m.Phone[:])
		if edition == 2013 {
			digits = m.Phone.String()
		}
		if r, ok := m.Body.(*jt808.Register); ok && r.Layout2011 {
			edition = 2011
		}
		if got, want := fmt.Sprintf("%d 0x%04x %s %d", edition, uint16(m.ID), digits, m.Serial), strings.Join(row[1:5], " "); got != want {
			t.Errorf("line %d: got %s, want %s", i+2, got, want)
		}
		got := " " + describe(m.Body) + " "
		for _, want := range pair.FindAllString(row[5], -1) {
			if !strings.Contains(got, " "+strings.TrimSuffix(want+" ", "... ")) {
				t.Errorf("line %d: %s is not among%s", i+2, want, got)
			}
		}
		if !bytes.Equal(m.Encode(), packet) || format.Recognise(from, packet) != codec.Certain {
			t.Errorf("line %d: encoded as %x, recognised as %d", i+2, m.Encode(), format.Recognise(from, packet))
		}
	}
	t.Logf("%d frames", len(rows))
}

// describe writes a body in the notation of the table's key_fields.
func describe(body jt808.Body) string {
	f := fmt.Sprintf
	switch b := body.(type) {
	case *jt808.TerminalResponse:
		return describe((*jt808.PlatformResponse)(b))
	case *jt808.PlatformResponse:
		return f("reply_serial=%d reply_id=0x%04x result=%d", b.Serial, uint16(b.To), b.Result)
	case *jt808.Register:
		return f("province=%d city=%d maker='%s' model='%s' terminal='%s' colour=%d plate='%s'", b.Province, b.City, b.Maker, b.Model, b.TerminalID, b.Colour, b.Plate)
	case *jt808.RegisterResponse:
		return f("reply_serial=%d result=%d auth='%s'", b.Serial, b.Result, b.Code)
	case *jt808.Authenticate:
		return f("auth='%s' imei='%s' software='%s'", b.Code, b.IMEI, b.Software)
	case *jt808.ParametersResponse:
		return f("reply_serial=%d %s", b.Serial, describe(&jt808.SetParameters{Parameters: b.Parameters}))
	case *jt808.SetParameters:
		return f("count=%d params=%s", len(b.Parameters), join(b.Parameters, ",", func(p jt808.Parameter) string { return f("%04x:%x", p.ID, p.Value) }))
	case *jt808.QueryParameters:
		return f("count=%d ids=%s", len(b.IDs), join(b.IDs, ",", func(id jt808.ParameterID) string { return f("%04x", id) }))
	case *jt808.AttributesResponse:
		return f("type=0x%04x gnss=%#x comm=%#x", b.Type, b.GNSS, b.Radio)
	case *jt808.Location:
		return f("alarm=%#x status=%#x lat_raw=%d lon_raw=%d alt=%d speed_raw=%d dir=%d time=%s extras=%s", b.Alarm, b.Status, b.Latitude, b.Longitude,
			b.Altitude, b.Speed, b.Direction, b.Time, join(b.Extras, ",", func(x jt808.Extra) string { return f("%02x:%x", x.ID, x.Value) }))
	case *jt808.LocationResponse:
		return f("reply_serial=%d %s", b.Serial, describe(&b.Location))
	case *jt808.LocationBatch:
		return f("items=%d kind=%d %s", len(b.Items), b.Kind, describe(&b.Items[0]))
	case *jt808.MediaUpload:
		return f("media_id=%d type=%d format=%d event=%d channel=%d data=%x %s", b.Media, b.Type, b.Format, b.Event, b.Channel, b.Data, describe(&jt808.Location{Position: b.Position}))
	case *jt808.UplinkData:
		return f("type=%#x data='%s'", b.Type, b.Data)
	case *jt808.ResendRequest:
		return f("first_serial=%d count=%d ids=[%s]", b.First, len(b.Packages), join(b.Packages, ", ", func(n uint16) string { return f("%d", n) }))
	case *jt808.TimeResponse:
		return f("time=%s", b.Time)
	case *jt808.Track:
		return f("interval=%d validity=%d", b.Interval, b.Validity)
	case *jt808.ConfirmAlarm:
		return f("alarm_serial=%d type=0x%08x", b.Serial, b.Types)
	case *jt808.Text:
		return f("flags=0x%02x text_type=%d text='%s'", b.Flags, b.Type, b.Text)
	}
	return ""
}

func join[T any](items []T, separator string, show func(T) string) string {
	shown := make([]string, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return strings.Join(shown, separator)
}
