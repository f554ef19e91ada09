/* A reader under test. Linked with libfuzzer.c it is a fuzzer, and with mutate.c, a quick and repeatable test. */
#pragma once

#include <glib.h>

/* Returns whether the reader took the input, and aborts if it misbehaved. */
gboolean target_try(const char *input, gsize size);
/* Appends small inputs to start from, as GBytes. */
void target_add_examples(GPtrArray *examples);
