#include "hub/registry.h"

#include "hub/address.h"

enum { MAX_SLIPS = 2, MAX_NAME = 100 };

static const struct {
    const char *name, *uuid_start;
} short_names[] = {
    {"cosmos-predict2.5-2b", "81edfebe"},
    {"cosmos-predict2.5-2b-pre-trained", "d20b7120"},
    {"cosmos-predict2.5-2b-distilled", "575edf0f"},
    {"cosmos-predict2.5-2b-action", "38c6c645"},
    {"cosmos-predict2.5-2b-multiview", "524af350"},
    {"cosmos-predict2.5-14b", "e21d2a49"},
    {"cosmos-predict2.5-14b-pre-trained", "54937b8c"},
    {"cosmos-transfer2.5-2b", "61f5694b"},
    {"cosmos-transfer2.5-2b-distilled", "41f07f13"},
    {"cosmos-transfer2.5-2b-multiview", "4ecc66e9"},
};

const char *nvfp4_registry_entry_get_short_name(const Nvfp4RegistryEntry *entry)
{
    g_return_val_if_fail(entry, NULL);
    for (gsize i = 0; entry->uuid && i < G_N_ELEMENTS(short_names); i++)
        if (g_str_has_prefix(entry->uuid, short_names[i].uuid_start))
            return short_names[i].name;
    return NULL;
}

static const struct {
    const RegistryEntry *entries;
    Nvfp4Guardrail guardrail; /* of its generators */
} tables[] = {
    {cosmos3_entries, NVFP4_GUARDRAIL_NONE},
    {cosmos25_entries, NVFP4_GUARDRAIL_PROMPT | NVFP4_GUARDRAIL_VIDEO | NVFP4_GUARDRAIL_FACES},
    {h3_entries, NVFP4_GUARDRAIL_NONE},
    {mage_entries, NVFP4_GUARDRAIL_PROMPT}, /* in place of the reference's own screening */
    {helper_entries, NVFP4_GUARDRAIL_NONE},
};

static const RegistryEntry *entry_at(guint index)
{
    for (gsize i = 0; i < G_N_ELEMENTS(tables); i++)
        for (const RegistryEntry *entry = tables[i].entries; entry->public.name; entry++)
            if (index-- == 0)
                return entry;
    return NULL;
}

Nvfp4Guardrail registry_guardrail(const RegistryEntry *entry)
{
    for (gsize i = 0; i < G_N_ELEMENTS(tables); i++)
        for (const RegistryEntry *other = tables[i].entries; other->public.name; other++)
            if (other == entry && entry->public.support == NVFP4_SUPPORT_RUNS && !entry->reason)
                return tables[i].guardrail;
    return NVFP4_GUARDRAIL_NONE;
}

const Nvfp4RegistryEntry *nvfp4_registry_get(guint index)
{
    const RegistryEntry *entry = entry_at(index);
    return entry ? &entry->public : NULL;
}

const char *nvfp4_registry_entry_get_reason(const Nvfp4RegistryEntry *entry)
{
    g_return_val_if_fail(entry, NULL);
    return ((const RegistryEntry *)entry)->reason;
}

/* Names keep their case: "Cosmos3-Nano" is more likely a folder that is somewhere else than a wish for 34 GB. */
static gboolean answers_to(const RegistryEntry *entry, const char *name)
{
    if (entry->s3_key && g_str_has_prefix(name, entry->s3_key)) {
        const char *rest = name + strlen(entry->s3_key);
        return !*rest || g_str_equal(rest, "/model");
    }
    return g_str_equal(name, entry->public.name) ||
           g_strcmp0(name, nvfp4_registry_entry_get_short_name(&entry->public)) == 0 ||
           (entry->public.uuid && g_ascii_strcasecmp(name, entry->public.uuid) == 0) ||
           (entry->address && g_str_equal(name, entry->address + strlen("hf://")));
}

const RegistryEntry *registry_find(const char *name)
{
    g_autofree char *trimmed = strip_final_slashes(g_strdup(name));
    const RegistryEntry *entry;
    for (guint i = 0; (entry = entry_at(i)) && !answers_to(entry, trimmed);)
        i++;
    return entry;
}

const RegistryEntry *registry_find_at_revision(const char *name)
{
    g_autofree char *plain = g_strndup(name, strcspn(name, "@"));
    return registry_find(plain);
}

/* Levenshtein's, without regard to case. `b` is shorter than MAX_NAME. */
static int distance(const char *a, const char *b)
{
    int row[MAX_NAME], length = (int)strlen(b);
    for (int j = 0; j < MAX_NAME; j++)
        row[j] = j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replaced = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *registry_suggest(const char *name)
{
    const char *nearest = NULL;
    int least = MAX_SLIPS + 1;
    const RegistryEntry *entry;
    for (guint i = 0; strlen(name) < MAX_NAME && (entry = entry_at(i)); i++) {
        const char *names[] = {entry->public.name, nvfp4_registry_entry_get_short_name(&entry->public)};
        for (gsize j = 0; j < G_N_ELEMENTS(names) && names[j]; j++) {
            int slips = distance(names[j], name);
            if (slips < least) {
                least = slips;
                nearest = names[j];
            }
        }
    }
    return nearest;
}
