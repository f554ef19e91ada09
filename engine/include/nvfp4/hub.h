/* Models by name, and their downloads into the Hugging Face cache.
 *
 * A name is a path, a registry entry's name, uuid or s3:// key with an optional @revision, or
 * hf://org/repo[@revision][/path]. A path that exists comes first. Progress counts bytes, in NVFP4_PHASE_DOWNLOAD, and
 * is reported only if there are any to download. A failed or cancelled download is resumed by the next call. */
#pragma once

#include <nvfp4/nvfp4.h>

G_BEGIN_DECLS

/* An offline model takes its files from the cache only. Call it before the model is first used. */
NVFP4_API void nvfp4_model_set_offline(Nvfp4Model *model, gboolean offline);

/* Downloads whatever the model lacks, and returns its path, which lives as long as the model. It refuses a model that
 * cannot run before it downloads any weights. Describing a model and making a job do this too. */
NVFP4_API const char *nvfp4_model_fetch(Nvfp4Model *model, Nvfp4ProgressFunc progress, gpointer user_data,
                                        GCancellable *cancellable, GError **error);

/* Likewise, with the request's progress function. It first refuses settings that no model takes. Then it fetches the
 * files of the request's guardrail, as far as the model's name tells what `auto` means, so that a refusal of those too
 * comes before the long download. */
NVFP4_API gboolean nvfp4_model_fetch_for(Nvfp4Model *model, const Nvfp4Request *request, GCancellable *cancellable,
                                         GError **error);

typedef enum {
    NVFP4_FETCH_OFFLINE = 1 << 0,    /* only looks in the cache */
    NVFP4_FETCH_NO_SOUND = 1 << 1,   /* leaves out the weights that only sound needs */
    NVFP4_FETCH_COMPANIONS = 1 << 2, /* for a model that runs, its components and guardrails too */
} Nvfp4FetchFlags;

/* Downloads any file or folder, whether it can run or not. Of a model that can, it takes only what generation needs.
 * Returns the path, for g_free(). */
NVFP4_API char *nvfp4_fetch(const char *name, Nvfp4FetchFlags flags, Nvfp4ProgressFunc progress, gpointer user_data,
                            GCancellable *cancellable, GError **error);

typedef enum { NVFP4_SUPPORT_RUNS, NVFP4_SUPPORT_FETCH_ONLY, NVFP4_SUPPORT_NO_PUBLIC_FILE } Nvfp4Support;

typedef struct {
    const char *name;    /* of two entries with one name, it means the first */
    const char *uuid;    /* or NULL */
    const char *licence; /* or NULL */
    guint64 size;        /* roughly, in bytes; 0 if unknown */
    Nvfp4Support support;
} Nvfp4RegistryEntry;

/* Counts from 0, and gives NULL after the last. Later versions may add members, and change the order. */
NVFP4_API const Nvfp4RegistryEntry *nvfp4_registry_get(guint index);
/* Another name for the entry, such as "cosmos-predict2.5-2b", or NULL. */
NVFP4_API const char *nvfp4_registry_entry_get_short_name(const Nvfp4RegistryEntry *entry);
/* A phrase that says what an entry is, if it can only be fetched, or runs but is no generator. Otherwise NULL. */
NVFP4_API const char *nvfp4_registry_entry_get_reason(const Nvfp4RegistryEntry *entry);

G_END_DECLS
