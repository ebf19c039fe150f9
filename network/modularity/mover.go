package modularity

import "context"

// mover takes nodes to the modules where they gain most.
type mover struct {
	leiden
	level
	module   []int32
	ofModule []float64 // strength
	sizes    []int32
	vacant   []int32
}

func (r leiden) newMover(l level, module []int32) *mover {
	m := &mover{leiden: r, level: l, module: module, ofModule: make([]float64, l.Nodes()), sizes: make([]int32, l.Nodes())}
	for v, label := range module {
		m.ofModule[label] += l.strengths[v]
		m.sizes[label]++
	}
	for label, size := range m.sizes {
		if size == 0 {
			m.vacant = append(m.vacant, int32(label))
		}
	}
	return m
}

// bestMove returns where v should be, and what Q gains by its going there.
func (m *mover) bestMove(v int, t *tally) (best int32, gain float64) {
	t.add(m.level, v, m.module)
	own, share := m.module[v], m.strengths[v]/m.total
	stay := t.weight[own] - share*(m.ofModule[own]-m.strengths[v])
	best, most := own, stay+leastGain*m.total
	if most < 0 && m.sizes[own] > 1 {
		best, most = m.vacant[len(m.vacant)-1], 0
	}
	for _, other := range t.labels {
		if value := t.weight[other] - share*m.ofModule[other]; value > most && other != own {
			best, most = other, value
		}
	}
	return best, 2 * (most - stay) / m.total
}

func (m *mover) move(v int, to int32) {
	from := m.module[v]
	if m.sizes[to]++; m.sizes[to] == 1 {
		m.vacant = m.vacant[:len(m.vacant)-1]
	}
	if m.sizes[from]--; m.sizes[from] == 0 {
		m.vacant = append(m.vacant, from)
	}
	m.module[v] = to
	m.ofModule[from] -= m.strengths[v]
	m.ofModule[to] += m.strengths[v]
}

// settle moves nodes until none gains or ctx ends, and returns the rise in Q. A sweep finds the
// nodes that would move, which soon are few; those, and the neighbours they leave, then move in turn.
func (m *mover) settle(ctx context.Context) (gained float64) {
	waiting := m.restless(m)
	var queue []int32
	for v, waits := range waiting {
		if waits {
			queue = append(queue, int32(v))
		}
	}
	for queue = shuffled(m.random, queue); len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
		v := int(queue[0])
		waiting[v] = false
		best, gain := m.bestMove(v, m.scratch.of(0))
		if best == m.module[v] {
			continue
		}
		m.move(v, best)
		gained += gain
		for _, w := range m.Row(v) {
			if !waiting[w] && m.module[w] != best {
				waiting[w], queue = true, append(queue, w)
			}
		}
	}
	return gained
}
