package modularity

import "atlasd/internal/parallel"

// cpuSweeper sweeps on the host's cores.
type cpuSweeper struct{}

// gather leaves all to the moves that follow, which are no slower here.
func (cpuSweeper) gather(leiden, []int32) {}

func (cpuSweeper) restless(m *mover) []bool {
	restless := make([]bool, m.Nodes())
	eachNode(m.Graph, func(worker, v int) {
		best, _ := m.bestMove(v, m.scratch.of(worker))
		restless[v] = best != m.module[v]
	})
	return restless
}

// grow takes the modules side by side, since each touches only its own nodes' entries.
func (cpuSweeper) grow(r *refinement) {
	members, grown := membersOf(r.order, r.module, len(r.ofModule)), make([]bool, r.Nodes())
	parallel.For(len(members), func(worker, m int) {
		for _, v := range members[m] {
			if grown[v] || !r.wellConnected(v) {
				continue
			}
			t := r.scratch.of(worker)
			t.addWithin(r.level, int(v), r.part, r.module)
			best, most := v, 0.0
			for _, p := range t.labels {
				if gain := t.weight[p] - r.ofPart[v]*r.ofPart[p]/r.total; gain > most && r.wellConnected(p) {
					best, most = p, gain
				}
			}
			if best != v {
				r.part[v], grown[best] = best, true
				r.ofPart[best] += r.ofPart[v]
				r.outward[best] += r.outward[v] - 2*t.weight[best]
			}
		}
	})
}

func (r *refinement) wellConnected(part int32) bool {
	return r.outward[part] >= r.ofPart[part]*(r.ofModule[r.module[part]]-r.ofPart[part])/r.total
}
