package amqp091

import (
	"encoding/binary"
	"reflect"
	"slices"
)

// senders is a set of sides, a bit for each.
type senders uint8

const (
	neither senders = iota
	client
	server
	both
)

// Info is a row of the method table.
type Info struct {
	Name      string // "queue.declare"
	Class, ID uint16
	Content   bool // whether a content follows the method
	Reply     bool // whether it answers another method

	replies         []uint16
	letter, amended senders
	typ             reflect.Type
	layout          []slot
	noWait          int // the index of the no-wait field, or -1
}

func describe[M any](name string, class, id uint16, letter, amended senders) *Info {
	t := reflect.TypeFor[M]()
	layout := layoutOf(t)
	return &Info{
		Name: name, Class: class, ID: id, letter: letter, amended: amended, typ: t, layout: layout,
		noWait: slices.IndexFunc(layout, func(s slot) bool { return s.name == "no-wait" }),
	}
}

func (i *Info) answeredBy(ids ...uint16) *Info { i.replies = ids; return i }
func (i *Info) withContent() *Info             { i.Content = true; return i }

var byID, byType = index()

func index() (map[uint32]*Info, map[reflect.Type]*Info) {
	ids, types := map[uint32]*Info{}, map[reflect.Type]*Info{}
	for _, info := range methods {
		ids[key(info.Class, info.ID)], types[reflect.PointerTo(info.typ)] = info, info
	}
	for _, info := range methods {
		for _, id := range info.replies {
			ids[key(info.Class, id)].Reply = true
		}
	}
	return ids, types
}

func key(class, id uint16) uint32 { return uint32(class)<<16 | uint32(id) }

// Methods returns the method table.
func Methods() []*Info { return slices.Clone(methods) }

// Lookup returns the method with these ids, or nil.
func Lookup(class, id uint16) *Info { return byID[key(class, id)] }

// InfoOf returns a payload's row of the method table, or nil if it is no method.
func InfoOf(p Payload) *Info { return byType[reflect.TypeOf(p)] }

// New returns the method with every argument zero.
func (i *Info) New() Payload {
	method, _ := i.alloc()
	return method
}

func (i *Info) alloc() (Payload, reflect.Value) {
	v := reflect.New(i.typ)
	return v.Interface().(Payload), v.Elem()
}

// Answers reports whether the method is a reply to request.
func (i *Info) Answers(request *Info) bool {
	return i.Class == request.Class && slices.Contains(request.replies, i.ID)
}

// Awaits reports whether p is a method that asks for a reply: a synchronous request without no-wait.
func Awaits(p Payload) bool {
	info := InfoOf(p)
	return info != nil && len(info.replies) > 0 && (info.noWait < 0 || !reflect.ValueOf(p).Elem().Field(info.noWait).Bool())
}

func (f Format) senders(i *Info) senders {
	if f.Strict {
		return i.letter
	}
	return i.amended
}

func (f Format) appendMethod(dst []byte, method Payload) []byte {
	info := InfoOf(method)
	dst = binary.BigEndian.AppendUint32(dst, key(info.Class, info.ID))
	fields := reflect.ValueOf(method).Elem()
	for i, s := range info.layout {
		dst = f.appendSlot(dst, s, fields.Field(i))
	}
	return dst
}
