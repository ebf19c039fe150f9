package hostmemory

import "sync"

// Room is an image's memory, which can be made ready ahead of its use. Clearing it takes as long as filling it.
type Room struct {
	Len int
	// Values returns zeros, the same each time. The first call makes them, and others wait for that.
	Values func() []float32
}

// NewRoom takes no memory yet.
func NewRoom(length int) Room {
	return Room{length, sync.OnceValue(func() []float32 {
		const perPage = 1024
		values := make([]float32, length)
		for i := 0; i < length; i += perPage {
			values[i] = 0 // the system provides a new page only when it is written to
		}
		return values
	})}
}
