package modularity

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
)

// patience ends a pass of refinement after so many moves without a new best.
// Smaller groups get Newman's full passes.
const patience = 4096

// bisection is a division of a group into the sides 0 and 1.
type bisection struct {
	group
	total  float64
	side   []int32
	within []float64 // each node's strength inside the group
	across []float64 // the part of that which goes to the other side
}

func newBisection(gr group, side []int32, total float64) *bisection {
	b := &bisection{gr, total, side, gr.Strengths(), make([]float64, gr.Nodes())}
	eachNode(gr.Graph, func(_, v int) { b.across[v] = weightInto(gr.Row(v), gr.RowWeights(v), side, 1-side[v]) })
	return b
}

// sign is 1 on side 0 and -1 on side 1.
func (b *bisection) sign(v int32) float64 { return float64(1 - 2*b.side[v]) }

// gain returns what the division adds to Q.
func (b *bisection) gain() float64 {
	var (
		ofSide [2]float64
		cut    float64
	)
	for v, side := range b.side {
		ofSide[side] += b.strengths[v]
		cut += b.across[v]
	}
	return (2*ofSide[0]*ofSide[1]/b.total - cut) / b.total
}

func (b *bisection) move(v int32) {
	for w, weight := range b.Links(int(v)) {
		b.across[w] += weight * b.sign(v) * b.sign(w)
	}
	b.side[v], b.across[v] = 1-b.side[v], b.within[v]-b.across[v]
}

// refine is Newman's variant of Kernighan and Lin. A pass moves each node once, always the one that
// gains most or loses least, and keeps the best state on the way. Chance breaks the ties.
func (b *bisection) refine(ctx context.Context, random *rand.Rand) error {
	byStrength := shuffled(random, identity(b.Nodes()))
	slices.SortStableFunc(byStrength, func(u, v int32) int { return cmp.Compare(b.strengths[u], b.strengths[v]) })
	for ctx.Err() == nil {
		moves := b.newPass(byStrength).bestMoves()
		if len(moves) == 0 {
			return nil
		}
		for _, v := range moves {
			b.move(v)
		}
	}
	return ctx.Err()
}

// blockNodes is the number of candidates that share a bound.
const blockNodes = 64

// pass ranks the moves. Moving a node gains base + slope·imbalance, and the imbalance changes with
// every move. Candidates are therefore sorted by slope, so that a bound on the
// bases of a block is a close bound on its gains, and most blocks need no look.
type pass struct {
	*bisection
	imbalance   float64 // the strength of side 0 less that of side 1
	node, place []int32
	base, slope []float64 // by place; base is -Inf after the move
	bound       []float64
	latest      int // the block that has won last
}

func (b *bisection) newPass(byStrength []int32) *pass {
	sides, n := membersOf(byStrength, b.side, 2), b.Nodes()
	slices.Reverse(sides[1])
	p := &pass{
		bisection: b,
		node:      slices.Concat(sides[1], sides[0]),
		place:     make([]int32, n),
		base:      make([]float64, n),
		slope:     make([]float64, n),
		bound:     slices.Repeat([]float64{math.Inf(1)}, (n+blockNodes-1)/blockNodes),
	}
	for i, v := range p.node {
		strength := b.strengths[v]
		p.place[v] = int32(i)
		p.base[i] = 2*b.across[v] - b.within[v] - strength*strength/b.total
		p.slope[i] = b.sign(v) * strength / b.total
		p.imbalance += b.sign(v) * strength
	}
	return p
}

// bestMoves returns the moves up to the best state.
func (p *pass) bestMoves() []int32 {
	var (
		moves        []int32
		gained, most float64
		kept         int
	)
	// Moving all nodes would only exchange the sides.
	for len(moves) < min(p.Nodes()-1, kept+patience) {
		v, gain := p.bestMove()
		p.try(v)
		moves, gained = append(moves, v), gained+2*gain/p.total
		if gained > most+leastGain {
			most, kept = gained, len(moves)
		}
	}
	return moves[:kept]
}

func (p *pass) bestMove() (v int32, gain float64) {
	best, gain := p.scan(p.latest)
	for block, bound := range p.bound {
		steepest := block * blockNodes
		if p.imbalance > 0 {
			steepest = min(steepest+blockNodes, len(p.slope)) - 1
		}
		if bound+p.slope[steepest]*p.imbalance > gain {
			if i, found := p.scan(block); found > gain {
				best, gain = i, found
			}
		}
	}
	p.latest = best / blockNodes
	return p.node[best], gain
}

// scan finds a block's best move, and tightens its bound.
func (p *pass) scan(block int) (best int, most float64) {
	most, bound := math.Inf(-1), math.Inf(-1)
	for i := block * blockNodes; i < min((block+1)*blockNodes, len(p.base)); i++ {
		if gain := p.base[i] + p.slope[i]*p.imbalance; gain > most {
			best, most = i, gain
		}
		if p.base[i] > bound {
			bound = p.base[i]
		}
	}
	p.bound[block] = bound
	return best, most
}

// try updates the other candidates as if v had moved.
func (p *pass) try(v int32) {
	p.base[p.place[v]] = math.Inf(-1)
	p.imbalance -= 2 * p.sign(v) * p.strengths[v]
	twice := 2 * p.sign(v)
	for w, weight := range p.Links(int(v)) {
		i := p.place[w]
		if p.base[i] += twice * p.sign(w) * weight; p.base[i] > p.bound[i/blockNodes] {
			p.bound[i/blockNodes] = p.base[i]
		}
	}
}
