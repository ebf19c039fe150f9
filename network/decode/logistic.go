package decode

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"
)

// logistic is the multinomial loss. With the kernel factored as UᵀU, the columns
// of U are the samples in a space of few dimensions that keeps their products.
// The parameters are each class's weights in that space, and then the intercepts.
type logistic struct {
	u       blas64.Triangular
	classes []int
	count   int
	penalty float64
	// interceptUnit makes the intercepts as steep as the weights, which speeds the search.
	interceptUnit float64
	// errors holds, for each class and sample, the probability less the truth at the parameters of the last loss.
	errors blas64.General
	last   []float64
}

func fitLogistic(ctx context.Context, kernel *mat.SymDense, classes []int, count int, penalty float64) (dual, error) {
	const (
		jitter     = 1e-5 // of a sample's squared length: above the rounding of the products
		tolerance  = 1e-5 // of the loss's slope for one sample
		iterations = 5000
	)
	n := len(classes)
	meanSquare := kernel.Trace() / float64(n)
	factor, ok := factorise(kernel, jitter*meanSquare)
	if !ok {
		return dual{}, errIllConditioned
	}
	var u mat.TriDense
	factor.UTo(&u)
	l := logistic{u.RawTriangular(), classes, count, penalty, math.Sqrt(meanSquare) / 8, mat.NewDense(count, n, nil).RawMatrix(), nil}

	problem := optimize.Problem{
		Func:   l.loss,
		Grad:   l.slope,
		Status: func() (optimize.Status, error) { return optimize.NotTerminated, ctx.Err() },
	}
	settings := &optimize.Settings{GradientThreshold: tolerance * float64(n), MajorIterations: iterations}
	result, err := optimize.Minimize(problem, make([]float64, count*(n+1)), settings, &optimize.LBFGS{})
	if err == nil {
		err = result.Status.Err()
	}
	if err != nil {
		return dual{}, fmt.Errorf("logistic regression did not converge: %w", err)
	}
	shares, intercepts := mat.NewDense(count, n, result.X[:count*n]), result.X[count*n:]
	blas64.Trsm(blas.Right, blas.Trans, 1, l.u, shares.RawMatrix())
	floats.Scale(l.interceptUnit, intercepts)
	return dual{shares, intercepts}, nil
}

func (l *logistic) loss(parameters []float64) float64 {
	n := len(l.classes)
	weights, intercepts := parameters[:l.count*n], parameters[l.count*n:]
	l.last = append(l.last[:0], parameters...)
	copy(l.errors.Data, weights)
	blas64.Trmm(blas.Right, blas.NoTrans, 1, l.u, l.errors)

	loss := l.penalty / 2 * floats.Dot(weights, weights)
	outputs := make([]float64, l.count)
	for i, truth := range l.classes {
		for class := range outputs {
			outputs[class] = l.errors.Data[class*n+i] + l.interceptUnit*intercepts[class]
		}
		loss -= outputs[truth]
		loss += softmax(outputs, outputs)
		outputs[truth]--
		for class, e := range outputs {
			l.errors.Data[class*n+i] = e
		}
	}
	return loss
}

func (l *logistic) slope(dst, parameters []float64) {
	if !floats.Equal(l.last, parameters) {
		l.loss(parameters)
	}
	n := len(l.classes)
	ofWeights := l.errors
	ofWeights.Data = dst[:l.count*n]
	copy(ofWeights.Data, l.errors.Data)
	blas64.Trmm(blas.Right, blas.Trans, 1, l.u, ofWeights)
	floats.AddScaled(ofWeights.Data, l.penalty, parameters[:l.count*n])
	for class := range l.count {
		dst[l.count*n+class] = l.interceptUnit * floats.Sum(l.errors.Data[class*n:][:n])
	}
}
