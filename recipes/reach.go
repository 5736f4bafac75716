package recipes

import "slices"

// WithPossibleDependents returns some names, and those of the recipes that need one of them under some release or option.
func (f *File) WithPossibleDependents(names []string) []string {
	dependents := map[string][]string{}
	for _, r := range f.sorted {
		for _, dep := range f.possibleDeps(r) {
			dependents[dep.Name] = append(dependents[dep.Name], r.Name)
		}
	}
	return sortedKeys(reachable(names, func(name string) []string { return dependents[name] }))
}

// Reversed returns the graph in which each node's dependencies are its dependents, as far as it is reached from roots.
func (g *Graph) Reversed(roots []string) *Graph {
	nodes := map[string]*Node{}
	for _, node := range g.Nodes {
		turned := *node
		turned.BuildDeps, turned.RuntimeDeps, nodes[node.ID] = nil, nil, &turned
		for _, id := range node.BuildDeps {
			nodes[id].BuildDeps = append(nodes[id].BuildDeps, node.ID)
		}
		for _, id := range node.RuntimeDeps {
			nodes[id].RuntimeDeps = append(nodes[id].RuntimeDeps, node.ID)
		}
	}
	reversed, reached := &Graph{Roots: roots}, reachable(roots, func(id string) []string { return nodes[id].Deps() })
	for _, node := range slices.Backward(g.Nodes) {
		if reached[node.ID] {
			reversed.Nodes = append(reversed.Nodes, nodes[node.ID])
		}
	}
	return reversed
}

// Narrowed returns the graph of some of the roots.
func (g *Graph) Narrowed(roots []string) *Graph {
	deps := map[string][]string{}
	for _, node := range g.Nodes {
		deps[node.ID] = node.Deps()
	}
	needed := reachable(roots, func(id string) []string { return deps[id] })
	nodes := slices.DeleteFunc(slices.Clone(g.Nodes), func(node *Node) bool { return !needed[node.ID] })
	return &Graph{Nodes: nodes, Roots: roots, Providers: g.Providers}
}

func reachable(starts []string, next func(string) []string) map[string]bool {
	reached := map[string]bool{}
	for queue := slices.Clone(starts); len(queue) > 0; queue = queue[1:] {
		if !reached[queue[0]] {
			reached[queue[0]], queue = true, append(queue, next(queue[0])...)
		}
	}
	return reached
}
