#pragma once

#include "runtime/exec.h"

/* A Program whose data is a Clip. */
void cosmos3_generate(Exec *exec, void *data);
