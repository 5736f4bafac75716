package launcher

import "encoding/binary"

// A codec writes or reads a value's fields, so that one function describes both
// directions of a format. Unlike JSON and gob it costs a short process no set-up.
type codec struct {
	data    []byte
	reading bool
	damaged bool
	known   map[string]string // paths read so far, which records share
}

func encode(fields func(*codec)) []byte {
	var c codec
	fields(&c)
	return c.data
}

func decode(data []byte, known map[string]string, fields func(*codec)) bool {
	c := codec{data: data, reading: true, known: known}
	fields(&c)
	return !c.damaged && len(c.data) == 0
}

func (c *codec) numbers(list ...*int64) {
	for _, n := range list {
		if !c.reading {
			c.data = binary.AppendVarint(c.data, *n)
		} else if value, size := binary.Varint(c.data); size > 0 {
			*n, c.data = value, c.data[size:]
		} else {
			*n, c.damaged = 0, true
		}
	}
}

// count writes n, or reads a number that must not exceed limit.
func (c *codec) count(n, limit int) int {
	value := int64(n)
	if c.numbers(&value); c.reading && (value < 0 || value > int64(limit)) {
		c.damaged = true
		return 0
	}
	return int(value)
}

func (c *codec) flag(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	*b = c.count(n, 1) == 1
}

func (c *codec) bytes(b *[]byte) {
	if size := c.count(len(*b), len(c.data)-1); !c.reading {
		c.data = append(c.data, *b...)
	} else if size <= len(c.data) {
		*b, c.data = c.data[:size:size], c.data[size:]
	} else {
		c.damaged = true
	}
}

func (c *codec) text(s *string) {
	b := []byte(*s)
	c.bytes(&b)
	*s = string(b)
}

// list handles a slice, with item for each element.
func list[T any](c *codec, items *[]T, item func(*T)) {
	if n := c.count(len(*items), len(c.data)); c.reading && n > 0 {
		*items = make([]T, n)
	}
	for i := range *items {
		item(&(*items)[i])
	}
}

// paths stores of each path only what differs from the one before.
func (c *codec) paths(paths *[]string) {
	var last []byte
	list(c, paths, func(path *string) {
		shared := 0
		for shared < min(len(last), len(*path)) && last[shared] == (*path)[shared] {
			shared++
		}
		rest := []byte((*path)[shared:])
		shared = c.count(shared, len(last))
		c.bytes(&rest)
		if last = append(last[:shared], rest...); !c.reading {
			return
		}
		if *path = c.known[string(last)]; *path == "" {
			*path = string(last)
			if c.known != nil {
				c.known[*path] = *path
			}
		}
	})
}
