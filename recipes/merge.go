package recipes

import "reflect"

// merge lays what is set in over on base. Tables merge key by key, and lists
// are replaced, or else joined. It writes to no map or list that base had.
func merge[T any](base, over *T, joinLists bool) {
	merger{}.merge(reflect.ValueOf(base).Elem(), reflect.ValueOf(over).Elem(), joinLists)
}

// A merger does a series of merges into one value. It notes the maps and lists that it
// has made, and adds to those in place: copying them each time would take quadratic time.
type merger map[any]bool

func (m merger) merge(base, over reflect.Value, joinLists bool) {
	switch kind := over.Kind(); {
	case over.IsZero():
	case kind == reflect.Struct:
		for i := range over.NumField() {
			m.merge(base.Field(i), over.Field(i), joinLists)
		}
	case kind == reflect.Map && base.Len() > 0:
		if !m[base.UnsafePointer()] {
			own := reflect.MakeMap(base.Type())
			addEntries(own, base)
			base.Set(own)
			m[own.UnsafePointer()] = true
		}
		addEntries(base, over)
	case kind == reflect.Slice && joinLists:
		if !m[base.UnsafePointer()] {
			base.SetCap(base.Len())
		}
		if over.Len() > 0 {
			base.Set(reflect.AppendSlice(base, over))
			m[base.UnsafePointer()] = true
		}
	default:
		base.Set(over)
	}
}

func addEntries(to, from reflect.Value) {
	for key, value := range from.Seq2() {
		to.SetMapIndex(key, value)
	}
}
