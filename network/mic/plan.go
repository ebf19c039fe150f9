package mic

import (
	"errors"
	"fmt"
	"math"
)

// The limits. One pair's work grows with the cube of the grid, and takes a core minutes at maxGrid.
const (
	maxGrid    = 4096
	maxSamples = 1 << 24
)

// plan is what follows from the options and the number of samples alone.
type plan struct {
	samples int
	epsilon float64
	passes  []pass
	cells   []cell
	// cutsEach and resultsEach are the room that all passes need: for the rows
	// of one variable, and for the results of a pair taken one way round.
	cutsEach, resultsEach int
	// mLogM holds m·ln m for each count m, and mostInformation samples·ln k for each number k of bins.
	mLogM, mostInformation []float64
}

// pass cuts y into equal rows, and x in the best way into 2 columns, 3, and so on.
// Its layout is that of Pass in mic.cu.
type pass struct {
	rows, columns int32
	clumps        int32 // the most runs of x from which columns are put together
	firstCut      int32 // the place of its rows among a variable's cuts
	firstResult   int32 // the place of its result for 2 columns
}

// cell is one grid of the characteristic matrix. Its layout is that of Cell in summary.cuh.
type cell struct {
	results  [2]int32 // its value is the larger of these two of a pair's results
	mirror   int32    // the cell with rows and columns swapped
	narrow   int32    // 1 if it has two rows or two columns
	log2Size float64
}

func planFor[T float32 | float64](variables [][]T, opts Options) (*plan, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	opts = opts.withDefaults()
	if len(variables) < 2 {
		return nil, errors.New("MIC needs at least two variables")
	}
	samples := len(variables[0])
	if samples < 2 || samples > maxSamples {
		return nil, fmt.Errorf("MIC needs from 2 to %d samples, not %d", maxSamples, samples)
	}
	grid := opts.largestGrid(samples)
	if grid > maxGrid {
		return nil, fmt.Errorf("alpha %v with %d samples gives grids of %d cells, and the limit is %d: lower alpha",
			opts.Alpha, samples, grid, maxGrid)
	}
	if err := checkValues(variables); err != nil {
		return nil, err
	}
	p := &plan{samples: samples, epsilon: opts.Epsilon, mLogM: tabulateMLogM(samples)}
	for bins := range grid/2 + 1 {
		p.mostInformation = append(p.mostInformation, float64(samples)*math.Log(float64(max(bins, 1))))
	}
	p.addPasses(grid, opts)
	p.addCells(grid, opts.Estimator)
	return p, nil
}

func checkValues[T float32 | float64](variables [][]T) error {
	for v, values := range variables {
		if len(values) != len(variables[0]) {
			return fmt.Errorf("variable %d has %d samples, but the first has %d", v+1, len(values), len(variables[0]))
		}
		for i, value := range values {
			if math.IsNaN(float64(value)) || math.IsInf(float64(value), 0) {
				return fmt.Errorf("sample %d of variable %d is %v", i+1, v+1, value)
			}
		}
	}
	return nil
}

// tabulateMLogM rounds its values to a common binary place, about 15 digits
// below the largest. Every sum of them is then exact, in any order and on any device.
func tabulateMLogM(samples int) []float64 {
	table := make([]float64, samples+1)
	_, exponent := math.Frexp(float64(samples) * math.Log(float64(samples)))
	unit := math.Ldexp(1, exponent-51)
	for m := 2; m <= samples; m++ {
		table[m] = math.Round(float64(m)*math.Log(float64(m))/unit) * unit
	}
	return table
}

func (p *plan) addPasses(grid int, opts Options) {
	for rows := 2; rows <= grid/2; rows++ {
		columns := grid / rows
		clumps := max(int(min(opts.C*float64(columns), float64(p.samples))), 1)
		if opts.Estimator == E {
			columns = min(columns, rows)
		}
		p.passes = append(p.passes, pass{int32(rows), int32(columns), int32(clumps), int32(p.cutsEach), int32(p.resultsEach)})
		p.cutsEach += rows + 1
		p.resultsEach += columns - 1
	}
}

// addCells lists the matrix row by row. A pair's results are those of the
// passes that cut y evenly, followed by those that cut x evenly.
func (p *plan) addCells(grid int, estimator Estimator) {
	firstOfRow := make([]int32, grid/2+2)
	for rows := 2; rows <= grid/2; rows++ {
		firstOfRow[rows+1] = firstOfRow[rows] + int32(grid/rows-1)
	}
	for rows := int32(2); int(rows) <= grid/2; rows++ {
		for columns := int32(2); int(rows*columns) <= grid; columns++ {
			evenY := p.passes[rows-2].firstResult + columns - 2
			evenX := int32(p.resultsEach) + p.passes[columns-2].firstResult + rows - 2
			c := cell{mirror: firstOfRow[columns] + rows - 2, log2Size: math.Log2(float64(rows * columns))}
			switch {
			case estimator == Approx:
				c.results = [2]int32{evenY, evenX}
			case columns < rows:
				c.results = [2]int32{evenY, evenY}
			default:
				c.results = [2]int32{evenX, evenX}
			}
			if min(rows, columns) == 2 {
				c.narrow = 1
			}
			p.cells = append(p.cells, c)
		}
	}
}

// steps estimates the work for a pair of variables with that many distinct values.
func (p *plan) steps(groups int) int {
	const stepsPerSample, stepsPerPass = 16, 512
	steps := p.samples
	for _, pass := range p.passes {
		clumps := min(int(pass.clumps), groups)
		steps += clumps * clumps * (min(int(pass.rows), groups) + min(int(pass.columns), clumps))
		steps += stepsPerSample*min(p.samples, groups*groups) + stepsPerPass
	}
	return steps
}

// mcnSlack is how far below its goal a cell may be and still count for MCN, as in minepy.
const mcnSlack = 0.0001

// summarise reduces a pair's results to its scores.
func (p *plan) summarise(results []float64) Scores {
	s := Scores{MCN: math.Inf(1), GeneralMCN: math.Inf(1)}
	for _, c := range p.cells {
		value := c.value(results)
		s.MIC = max(s.MIC, value)
		s.MAS = max(s.MAS, value-p.cells[c.mirror].value(results))
		s.MEV = max(s.MEV, value*float64(c.narrow))
		s.TIC += value
	}
	for _, c := range p.cells {
		reach := c.value(results) + mcnSlack
		if reach >= (1-p.epsilon)*s.MIC {
			s.MCN = min(s.MCN, c.log2Size)
		}
		if reach >= s.MIC*s.MIC {
			s.GeneralMCN = min(s.GeneralMCN, c.log2Size)
		}
	}
	s.MeanTIC = s.TIC / float64(len(p.cells))
	return s
}

func (c cell) value(results []float64) float64 {
	return max(results[c.results[0]], results[c.results[1]])
}
