//go:build !gorgonia && !(linux && amd64)

package cuda

import "errors"

func openBinding() (Driver, error) {
	return nil, errors.New("this build has no GPU support, which needs Linux on x86-64")
}
