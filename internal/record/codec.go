package record

import "encoding/binary"

// A Codec writes or reads a value's fields, so that one function describes both
// directions of a format. Unlike JSON and gob it costs a short process no set-up.
type Codec struct {
	data    []byte
	reading bool
	damaged bool
}

// Encode returns the stored form of what fields describes.
func Encode(fields func(*Codec)) []byte {
	var c Codec
	fields(&c)
	return c.data
}

// Decode fills in what fields describes, and reports whether data held exactly that.
func Decode(data []byte, fields func(*Codec)) bool {
	c := Codec{data: data, reading: true}
	fields(&c)
	return !c.damaged && len(c.data) == 0
}

// Number handles an integer of any type.
func Number[T ~int64 | ~int | ~uint32 | ~byte](c *Codec, n *T) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*n))
	} else if value, size := binary.Varint(c.data); size > 0 {
		*n, c.data = T(value), c.data[size:]
	} else {
		*n, c.damaged = 0, true
	}
}

// length writes n, or reads a count of things that each take at least a byte.
func (c *Codec) length(n int) int {
	if Number(c, &n); c.reading && (n < 0 || n > len(c.data)) {
		c.damaged = true
		return 0
	}
	return n
}

// Flags handles booleans.
func (c *Codec) Flags(flags ...*bool) {
	bits := 0
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	Number(c, &bits)
	for i, flag := range flags {
		*flag = bits&(1<<i) != 0
	}
}

// Text handles a string of any type.
func Text[T ~string](c *Codec, text *T) {
	if size := c.length(len(*text)); c.reading {
		*text, c.data = T(c.data[:size]), c.data[size:]
	} else {
		c.data = append(c.data, *text...)
	}
}

// Fixed handles bytes whose number both sides know, such as a digest.
func (c *Codec) Fixed(data []byte) {
	switch {
	case !c.reading:
		c.data = append(c.data, data...)
	case len(c.data) < len(data):
		c.damaged = true
	default:
		c.data = c.data[copy(data, c.data):]
	}
}

// List handles a slice, with item for each element.
func List[T any](c *Codec, items *[]T, item func(*Codec, *T)) {
	if n := c.length(len(*items)); c.reading && n > 0 {
		*items = make([]T, n)
	}
	for i := range *items {
		item(c, &(*items)[i])
	}
}
