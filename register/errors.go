package register

import "errors"

// ErrEmpty is an image without signal.
var ErrEmpty = errors.New("the image has no signal")
