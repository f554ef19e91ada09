/* The CPU back end. Activations are F32, and results do not depend on the number of threads. */
#pragma once

#include "cpu/pool.h"
#include "cpu/routines.h"
#include "device.h"

/* Returns NULL if there is no memory. The pool must outlive the device. */
Device *cpu_open(Pool *pool, int threads, Isa isa);
