/* The models that have names. */
#pragma once

#include <nvfp4/guard.h>
#include <nvfp4/hub.h>

typedef struct {
    Nvfp4RegistryEntry public;
    const char *address;      /* hf://; NULL if there is no public file */
    const char *experimental; /* what COSMOS_EXPERIMENTAL_CHECKPOINTS puts in its place, or NULL */
    const char *s3_key;       /* without a final /model */
    const char *exclude;      /* a pattern for files to leave out of a folder, or NULL */
    const char *reason;       /* what it is, if it is not a generator that runs */
} RegistryEntry;

/* By name, uuid or s3:// key. NULL if there is none. */
const RegistryEntry *registry_find(const char *name);
/* Likewise, for a name that may end in @revision. */
const RegistryEntry *registry_find_at_revision(const char *name);
/* What guardrail=auto means for an entry, as far as that is known before it is downloaded. */
Nvfp4Guardrail registry_guardrail(const RegistryEntry *entry);
/* The name that `name` may be a slip for, or NULL. */
const char *registry_suggest(const char *name);

/* A generator that has no uuid. `path` follows the hf://. */
#define RUNS(name, licence, megabytes, path)                                                                           \
    {                                                                                                                  \
        {name, NULL, licence, (megabytes)*G_GUINT64_CONSTANT(1000000), NVFP4_SUPPORT_RUNS}, .address = "hf://" path    \
    }

/* A table for each family, ended by an empty entry. */
extern const RegistryEntry cosmos3_entries[], cosmos25_entries[], h3_entries[], mage_entries[], helper_entries[];
