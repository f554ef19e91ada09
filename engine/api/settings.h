/* The settings that all families share: their limits and their defaults. */
#pragma once

#include "api/model.h"

enum { MAX_SIZE = 8192, MAX_FRAMES = 4096, MAX_FPS = 1000, MAX_GUIDANCE = 100, MAX_SHIFT = 100 };

/* Puts the model's defaults in place of what is unset, draws a seed if there is none, and checks the limits. */
gboolean settings_resolve(Nvfp4Request *request, const Nvfp4Model *model, GError **error);
/* Gives G_MAXUINT64 if there is no limit. */
gboolean settings_memory_limit(const Nvfp4Request *request, guint64 *limit, GError **error);
/* `role` names the text in errors. */
gboolean settings_check_prompt(const char *prompt, const char *role, GError **error);
/* Puts `defaults` in place of `auto`. */
gboolean settings_resolve_guardrail(Nvfp4Request *request, Nvfp4Guardrail defaults, GError **error);
