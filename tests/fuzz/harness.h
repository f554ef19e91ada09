/* What the targets share: a folder whose files are in memory, and what must hold of any result. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "target.h"

/* Divides an input that stands for several files. */
#define SEPARATOR "\x1c"

typedef struct {
    const char *bytes;
    gsize size;
} Part;

/* Takes the next part from the front of `input`. It is empty once they have run out. */
Part next_part(Part *input);

/* It goes when the program ends. */
const char *harness_folder(void);
/* Sets the contents of a file there. An empty part makes it a link to `otherwise`, or with NULL, removes it. */
void harness_put(const char *name, Part contents, const char *otherwise);

/* Either there is a result, or an error that a user can read. Returns `succeeded`. */
gboolean check_outcome(gboolean succeeded, const GError *error);
/* Each tensor has a name, lies within the file, and reads the same whole and in parts. */
void check_tensors(const TensorFile *file);

/* Appends the file, if there is one. */
void append_file(GString *text, const char *folder, const char *name);
