/* What the host leaves to this process: memory, processors and disk space. */
#pragma once

#include <glib.h>

typedef enum { BOUND_FREE, BOUND_CONTROL_GROUP, BOUND_ADDRESS_SPACE, BOUND_DATA, BOUND_SETTING } Bound;

typedef struct {
    guint64 bytes;
    Bound bound; /* the tightest */
} HostRoom;

/* `root` is the folder of proc/ and sys/. */
HostRoom host_room(const char *root);

/* What allows no more than `bytes`: memory-limit, or else what is short on the device of that name. */
Bound bound_find(guint64 bytes, guint64 setting, const char *device);
/* A clause, such as "the free memory is 2.0 GiB". Free it with g_free(). */
char *bound_explain(Bound bound, guint64 bytes);

/* The default count of threads. */
guint host_threads(void);
/* The bytes that are free on a folder's disk, or G_MAXUINT64 if it does not tell. */
guint64 host_disk_room(const char *folder);
