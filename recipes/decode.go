package recipes

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// A decoder fills structs from one TOML file. Unlike the TOML library's own, it
// goes on after a fault and knows each key's line.
//
// A field's `toml` tag is its key. Its `is` tag names the check on each string
// in it, and `keys` that on its map's keys. `onfault` names a flag to set if the
// value is refused. A Position field gets the table's place.
type decoder struct {
	origin   origin
	problems *Problems
	fields   map[reflect.Type]map[string]reflect.StructField
}

// A leaf is a type that reads its own TOML value.
type leaf interface {
	read(value any, from origin, at Position) error
}

// decode reads the origin's text into target, and reports whether it is TOML at all.
func decode(from origin, target any, problems *Problems) bool {
	data, err := from.read()
	if err != nil {
		problems.add(Position{File: from.String()}, "%v.", err)
		return false
	}
	return decodeText(string(data), from, target, problems)
}

func decodeText(text string, from origin, target any, problems *Problems) bool {
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		problems.add(Position{from.String(), 1}, "the file is in UTF-16. Save it as UTF-8.")
		return false
	}
	text, root, tooDeep := scan(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"))
	if tooDeep > 0 {
		problems.add(Position{from.String(), tooDeep}, "values nest more than %d deep. Look for a bracket that is not closed.", maxNesting)
		return false
	}
	var document any
	if _, err := toml.Decode(text, &document); err != nil {
		syntax := toml.ParseError{Message: err.Error()}
		errors.As(err, &syntax)
		problems.add(Position{from.String(), syntax.Position.Line}, "%s. Correct the TOML, and save it as UTF-8.", strings.TrimSuffix(syntax.Message, "."))
		return false
	}
	d := decoder{from, problems, map[reflect.Type]map[string]reflect.StructField{}}
	d.fill(reflect.ValueOf(target).Elem(), document, root, "", "")
	return true
}

func (d *decoder) position(p *place) Position { return Position{d.origin.String(), p.line} }

// fill sets target to value, which is at the dotted key, and reports whether it could.
func (d *decoder) fill(target reflect.Value, value any, p *place, key string, tag reflect.StructTag) bool {
	err := d.set(target, value, p, key, tag)
	if err != nil {
		d.problems.add(d.position(p), "%s %v.", key, err)
	}
	return err == nil
}

func (d *decoder) set(target reflect.Value, value any, p *place, key string, tag reflect.StructTag) error {
	if l, ok := target.Addr().Interface().(leaf); ok {
		return l.read(value, d.origin, d.position(p))
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return d.set(target.Elem(), value, p, key, tag)
	case reflect.String:
		text, err := asText(value)
		if err == nil {
			text, err = d.origin.check(tag.Get("is"), text)
		}
		target.SetString(text)
		return err
	case reflect.Bool:
		on, ok := value.(bool)
		target.SetBool(on)
		return expect(ok, "true or false, without quotes")
	case reflect.Int:
		n, ok := value.(int64)
		target.SetInt(n)
		return expect(ok && n >= 0, "a whole number, not below 0 and without quotes")
	case reflect.Slice:
		list := reflect.ValueOf(value)
		if list.Kind() != reflect.Slice {
			return expect(false, "a list, in [brackets]")
		}
		target.Set(reflect.MakeSlice(target.Type(), 0, list.Len()))
		for i := range list.Len() {
			element := reflect.New(target.Type().Elem()).Elem()
			if d.fill(element, list.Index(i).Interface(), p.at(strconv.Itoa(i)), key, tag) {
				target.Set(reflect.Append(target, element))
			}
		}
		return nil
	}
	table, ok := value.(map[string]any)
	if ok && target.Kind() == reflect.Map {
		target.Set(reflect.MakeMapWithSize(target.Type(), len(table)))
		d.fillMap(target, table, p, key, tag, "")
	} else if ok {
		d.fillStruct(target, table, p, key)
	}
	return expect(ok, "a table of keys and values")
}

func (d *decoder) fillMap(target reflect.Value, table map[string]any, p *place, key string, tag reflect.StructTag, prefix string) {
	for _, name := range sortedKeys(table) {
		// An option may be written hipcub.test with or without quotes.
		if inner, ok := table[name].(map[string]any); ok && target.Type().Elem().Kind() == reflect.Bool {
			d.fillMap(target, inner, p.at(name), key, tag, prefix+name+".")
			continue
		}
		if _, err := d.origin.check(tag.Get("keys"), prefix+name); err != nil {
			d.problems.add(d.position(p.at(name)), "%s %v.", key, err)
			continue
		}
		element := reflect.New(target.Type().Elem()).Elem()
		if d.fill(element, table[name], p.at(name), key+"."+prefix+name, tag) {
			target.SetMapIndex(reflect.ValueOf(prefix+name), element)
		}
	}
}

func (d *decoder) fillStruct(target reflect.Value, table map[string]any, p *place, key string) {
	fields := d.fieldsOf(target.Type())
	if field, ok := fields[""]; ok {
		target.FieldByIndex(field.Index).Set(reflect.ValueOf(d.position(p)))
	}
	for _, name := range sortedKeys(table) {
		inner := strings.TrimPrefix(key+"."+name, ".")
		field, ok := fields[name]
		switch {
		case ok && name != "":
			before := len(*d.problems)
			d.fill(target.FieldByIndex(field.Index), table[name], p.at(name), inner, field.Tag)
			if flag := field.Tag.Get("onfault"); flag != "" && len(*d.problems) > before {
				target.FieldByName(flag).SetBool(true)
			}
		case name != "" && strings.Trim(name, "0123456789") == "":
			d.problems.add(d.position(p.at(name)), "unknown key %s. Put quotes around a key that has dots.", inner)
		default:
			keys := slices.DeleteFunc(sortedKeys(fields), func(key string) bool { return key == "" })
			d.problems.add(d.position(p.at(name)), "unknown key %s. %v", inner, suggestion{wrong: name, known: slices.Values(keys)})
		}
	}
}

// fieldsOf maps keys to fields, and "" to the Position field.
func (d *decoder) fieldsOf(t reflect.Type) map[string]reflect.StructField {
	if d.fields[t] == nil {
		d.fields[t] = map[string]reflect.StructField{}
		for _, field := range reflect.VisibleFields(t) {
			if key := field.Tag.Get("toml"); key != "" || field.Type == reflect.TypeFor[Position]() {
				d.fields[t][key] = field
			}
		}
	}
	return d.fields[t]
}

func expect(ok bool, what string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("must be %s", what)
}

// asText accepts a string, or a number as it was typed.
func asText(value any) (string, error) {
	if n, ok := value.(int64); ok {
		return strconv.FormatInt(n, 10), nil
	}
	text, ok := value.(string)
	if strings.ContainsRune(text, 0) {
		return "", expect(false, "free of NUL characters")
	}
	return text, expect(ok, `a string, in "quotes"`)
}
