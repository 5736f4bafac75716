package worktree

import (
	"slices"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
)

// tidy retires the commands that a finished build had no use for, and clears the shelf of what nothing can bring back.
func tidy(t *Tree) {
	isLive := map[digest.Digest]bool{}
	for _, c := range t.commands {
		isLive[c.ID] = isLive[c.ID] || c.Status == Live
	}
	t.commands = slices.DeleteFunc(t.commands, func(c *Command) bool {
		if c.Status == Live || t.Phase < Built && !isLive[c.ID] { // other targets may need it
			return false
		}
		c.Inherited, t.retired = true, append(t.retired, c)
		return true
	})
	isLost := func(output tree.Entry) bool {
		return output.Kind.HasContent() && t.files[output.Path] != output && !t.shelf.has(output)
	}
	t.retired = newest(t.commands, slices.DeleteFunc(t.retired, func(c *Command) bool {
		return c.Unrepeatable || c.Nested || len(c.Elsewhere) > 0 || slices.ContainsFunc(c.Outputs, isLost)
	}))
	written := t.Written()
	kept := [][]tree.Entry{t.configure.Outputs, slices.DeleteFunc(slices.Clone(t.given), func(entry tree.Entry) bool { return !written[entry.Path] })}
	for _, c := range slices.Concat(t.commands, t.retired) {
		kept = append(kept, c.Outputs)
	}
	t.shelf.retain(kept...)
}

// newest returns the last of the retired commands. They may be about twice as many as the current ones, and take twice the space.
func newest(current, retired []*Command) []*Command {
	const fewestCommands, fewestBytes = 256, 256 << 20
	var room int64
	for _, c := range current {
		room += 2 * tree.Manifest(c.Outputs).Size()
	}
	room = max(room, fewestBytes)
	retired = retired[max(len(retired)-max(2*len(current), fewestCommands), 0):]
	for i, c := range slices.Backward(retired) {
		if room -= tree.Manifest(c.Outputs).Size(); room < 0 {
			return retired[i+1:]
		}
	}
	return retired
}
