package cuda

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// Module is the PTX of one source file. A stream loads it on first use.
type Module struct{ ptx string }

// modules lists those of the program. It does not change once the packages are initialised.
var modules []*Module

// NewModule wraps PTX that ptxgen has made. It is for initialising a package's variable.
func NewModule(ptx string) *Module {
	modules = append(modules, &Module{ptx})
	return modules[len(modules)-1]
}

// LoadAll loads every module of the program. The first time on a machine the
// driver compiles each, and holds up all streams meanwhile, so a service does this at its start.
func (s *Stream) LoadAll() error {
	for _, module := range modules {
		s.do(func() error {
			s.loaded.Lock()
			defer s.loaded.Unlock()
			return s.loadModule(module)
		})
	}
	return s.err
}

// loaded is the code on the GPU, which a stream shares with the one beside it.
type loaded struct {
	sync.Mutex
	modules   map[*Module]Handle
	functions map[Kernel]*function
}

func (s *Stream) loadModule(module *Module) error {
	if _, ok := s.loaded.modules[module]; ok {
		return nil
	}
	handle, err := s.driver.LoadModule(module.ptx)
	if err == nil {
		s.loaded.modules[module] = handle
	}
	return err
}

// Kernel names an extern "C" __global__ function of a module.
type Kernel struct {
	module *Module
	name   string
}

// Kernel returns the kernel of that name.
func (m *Module) Kernel(name string) Kernel { return Kernel{m, name} }

var parameterPattern = regexp.MustCompile(`\.param (?:\.align \d+ )?\.[bfsu](\d+) [^\[,\n]+(?:\[(\d+)\])?`)

// parameterBytes reads the sizes of the kernel's parameters from its PTX.
func (k Kernel) parameterBytes() []int {
	_, rest, found := strings.Cut(k.module.ptx, ".entry "+k.name+"(")
	if !found {
		panic("cuda: no kernel named " + k.name)
	}
	list, _, _ := strings.Cut(rest, ")")
	var sizes []int
	for _, match := range parameterPattern.FindAllStringSubmatch(list, -1) {
		bits, _ := strconv.Atoi(match[1])
		count, _ := strconv.Atoi(match[2]) // absent for a scalar
		sizes = append(sizes, bits/8*max(count, 1))
	}
	return sizes
}

// Shape is the size of a launch. An axis after the first that is left at 0 counts as 1.
type Shape struct {
	Grid, Block [3]int
	SharedBytes int // dynamic shared memory for each block
}

// Threads returns a shape with at least n threads along x.
func Threads(n, perBlock int) Shape { return Blocks((n+perBlock-1)/perBlock, perBlock) }

// Blocks returns a shape with n blocks along x.
func Blocks(n, threads int) Shape { return Shape{Grid: [3]int{n}, Block: [3]int{threads}} }

// Tiles returns a shape with one block for each tile of a box.
func Tiles(size, tile [3]int) Shape {
	shape := Shape{Block: tile}
	for axis := range size {
		shape.Grid[axis] = (size[axis] + tile[axis] - 1) / tile[axis]
	}
	return shape
}

// function is a kernel as it has been loaded.
type function struct {
	handle         Handle
	parameterBytes []int
	sharedBytes    int // the most that the driver has been told to allow
}

// Launch queues a kernel; an empty grid does nothing. Each argument is a
// [Buffer] or a value with the layout of its C parameter, such as an int32,
// a float32 or a struct of those and of [Address]. A wrong count or size panics.
func (s *Stream) Launch(kernel Kernel, shape Shape, args ...any) {
	if shape.Grid[0] == 0 {
		return
	}
	for axis := 1; axis < 3; axis++ {
		shape.Grid[axis], shape.Block[axis] = max(shape.Grid[axis], 1), max(shape.Block[axis], 1)
	}
	s.do(func() error {
		if err := s.launch(kernel, shape, args); err != nil {
			return fmt.Errorf("kernel %s: %w", kernel.name, err)
		}
		return nil
	})
}

func (s *Stream) launch(kernel Kernel, shape Shape, args []any) error {
	f, err := s.load(kernel, shape.SharedBytes)
	if err != nil {
		return err
	}
	pointers := f.marshal(kernel.name, args)
	if !s.debug && s.profile == nil {
		return s.driver.Launch(f.handle, shape, pointers, s.handle)
	}

	if err := s.synchronize(); err != nil {
		return err
	}
	start := time.Now()
	if err := s.driver.Launch(f.handle, shape, pointers, s.handle); err != nil {
		return err
	}
	err = s.synchronize()
	if s.profile != nil {
		before := s.profile[kernel.name]
		s.profile[kernel.name] = KernelTime{before.Launches + 1, before.Total + time.Since(start)}
	}
	return err
}

func (s *Stream) load(kernel Kernel, sharedBytes int) (f *function, err error) {
	s.loaded.Lock()
	defer s.loaded.Unlock()
	if f = s.loaded.functions[kernel]; f == nil {
		if err := s.loadModule(kernel.module); err != nil {
			return nil, err
		}
		f = &function{parameterBytes: kernel.parameterBytes()}
		if f.handle, err = s.driver.Function(s.loaded.modules[kernel.module], kernel.name); err != nil {
			return nil, err
		}
		s.loaded.functions[kernel] = f
	}
	if sharedBytes > f.sharedBytes {
		if err := s.driver.AllowSharedBytes(f.handle, sharedBytes); err != nil {
			return nil, err
		}
		f.sharedBytes = sharedBytes
	}
	return f, nil
}

// marshal returns a pointer to a copy of each argument, as the driver wants them.
func (f *function) marshal(name string, args []any) []unsafe.Pointer {
	if len(args) != len(f.parameterBytes) {
		panic(fmt.Sprintf("cuda: %s takes %d arguments, not %d", name, len(f.parameterBytes), len(args)))
	}
	pointers := make([]unsafe.Pointer, len(args))
	for i, arg := range args {
		if buffer, ok := arg.(interface{ Address() Address }); ok {
			arg = buffer.Address()
		}
		value := reflect.ValueOf(arg)
		if int(value.Type().Size()) != f.parameterBytes[i] {
			panic(fmt.Sprintf("cuda: argument %d of %s has %d bytes, which %T has not", i, name, f.parameterBytes[i], arg))
		}
		copied := reflect.New(value.Type())
		copied.Elem().Set(value)
		pointers[i] = copied.UnsafePointer()
	}
	return pointers
}
