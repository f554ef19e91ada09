/* Typed reads from a JSON config. The first fault is kept and later reads go on harmlessly, so that a reader is a plain
 * list of keys with one check at its end. A key that is absent or null takes its fallback. */
#pragma once

#include "checkpoint/json.h"

typedef struct Config {
    JsonObject *object; /* NULL reads as empty */
    char *path;
    GError *error;
    struct Config *root; /* of a section, which reports there and needs no closing */
} Config;

Config config_open(const char *folder, const char *name);
Config config_open_optional(const char *folder, const char *name);
Config config_section(Config *config, const char *key);
gboolean config_close(Config *config, GError **error);

int config_int(Config *config, const char *key, int fallback, int min, int max);
double config_number(Config *config, const char *key, double fallback, double min, double max);
gboolean config_flag(Config *config, const char *key, gboolean fallback);
/* The result lives until the config is closed. */
const char *config_string(Config *config, const char *key, const char *fallback);
/* Reads up to `capacity` numbers, or booleans as 0 and 1. Returns their count, which is 0 for an absent key. */
int config_numbers(Config *config, const char *key, double *values, int capacity, double min, double max);
/* The result is never NULL. Free it with g_strfreev(). */
char **config_strings(Config *config, const char *key);

/* Unless `holds`, reports that `key` should be what the format describes. */
void config_require(Config *config, const char *key, gboolean holds, const char *format, ...) G_GNUC_PRINTF(4, 5);
/* For settings of which only one value is supported. */
void config_expect_string(Config *config, const char *key, const char *fallback, const char *expected);
void config_expect_flag(Config *config, const char *key, gboolean fallback, gboolean expected);
