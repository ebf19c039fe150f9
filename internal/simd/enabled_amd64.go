package simd

import "golang.org/x/sys/cpu"

// Enabled says whether AVX2 and FMA may be used. GODEBUG=cpu.avx2=off turns it off.
var Enabled = cpu.X86.HasAVX2 && cpu.X86.HasFMA
