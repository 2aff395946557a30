// The whole of tilejit but for the ready kernels, which are in <tilejit/kernels.h>.
#pragma once

#include "tilejit/control.h"
#include "tilejit/cuda_function.h"
#include "tilejit/dlpack.h"
#include "tilejit/elementwise.h"
#include "tilejit/export.h"
#include "tilejit/kernel.h"
#include "tilejit/memory.h"
#include "tilejit/reduce.h"
#include "tilejit/shape.h"
#include "tilejit/tune.h"

#include <cmath> // INFINITY, for padding
