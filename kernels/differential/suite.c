// All cases in one translation unit, since starting clang costs more than compiling one.
#include "harness.h"

#include "cases/approximations.c"
#include "cases/bits.c"
#include "cases/calls.c"
#include "cases/control.c"
#include "cases/integers.c"
#include "cases/lanes.c"
#include "cases/matrices.c"
#include "cases/memory.c"
#include "cases/packed.c"
#include "cases/sharing.c"
#include "cases/whole_floats.c"

// These need IEEE 754 to the last bit, which -ffast-math gives up.
#ifndef __FAST_MATH__
#include "cases/floats.c"
#include "cases/short_floats.c"
#endif
