/* Typed reading of a tokenizer's files, and the two kinds of error they give. */
#pragma once

#include "checkpoint/json.h"

/* Far above any vocabulary, and far enough below G_MAXINT32 to number added tokens after it. */
enum { TOKEN_ID_LIMIT = 1 << 24 };

/* These set `error` and return FALSE. The first takes a clause, the second the name of a feature. */
gboolean fail_damaged(GError **error, const char *path, const char *format, ...) G_GNUC_PRINTF(3, 4);
gboolean fail_unsupported(GError **error, const char *path, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* These accept NULL, and fail with NULL or -1 unless the node is of that type. `name` is for the error. */
JsonObject *expect_object(JsonNode *node, const char *name, const char *path, GError **error);
JsonArray *expect_array(JsonNode *node, const char *name, const char *path, GError **error);
const char *expect_string(JsonNode *node, const char *name, const char *path, GError **error);
gint32 expect_token_id(JsonNode *node, const char *token, const char *path, GError **error);
gint32 check_token_id(gint64 id, const char *token, const char *path, GError **error);

/* Leaves `value` as it is if the member is absent. */
gboolean read_optional_flag(JsonObject *object, const char *name, gboolean *value, const char *path, GError **error);

/* Fails if the member is present and not false, zero or empty. */
gboolean refuse_setting(JsonObject *object, const char *name, const char *path, GError **error);

/* Adds to `steps` the objects that a normalizer or pre-tokenizer runs, in order; each has a string "type". A Sequence
 * keeps its own in the member `list`. */
gboolean flatten_steps(JsonNode *node, const char *name, const char *list, GPtrArray *steps, const char *path,
                       GError **error);
