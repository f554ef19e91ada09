/* A new file, which several threads may write at once. Its errors are G_IO_ERRORs. */
#pragma once

#include <gio/gio.h>

typedef struct {
    char *path;
    int descriptor;
} OutputFile;

/* Also makes its folders. */
OutputFile *output_file_create(const char *path, GError **error);
gboolean output_file_write(const OutputFile *file, const void *bytes, gsize size, guint64 offset, GError **error);
/* Sends a finished range on its way to the disk, so that little is left to wait for at the end. */
void output_file_hand_over(const OutputFile *file, guint64 offset, guint64 size);
/* Waits until all of it is on the disk. */
gboolean output_file_finish(const OutputFile *file, GError **error);
void output_file_free(OutputFile *file);

/* Like fail(), for an errno. */
gboolean fail_io(GError **error, int number, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Reports errno. */
gboolean fail_to_write(const char *path, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OutputFile, output_file_free)
