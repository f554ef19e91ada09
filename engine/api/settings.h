/* The settings that all families share: their limits and their defaults. */
#pragma once

#include "api/model.h"

enum { MAX_SIZE = 8192, MAX_FRAMES = 4096, MAX_FPS = 1000, MAX_GUIDANCE = 100, MAX_SHIFT = 100 };

/* Refuses what no model takes, so it needs no files. What is unset passes. */
gboolean settings_check(const Nvfp4Request *request, GError **error);
/* Likewise, with what a described model does not take. It resolves the guardrail. */
gboolean settings_check_for(Nvfp4Request *request, const Nvfp4Model *model, GError **error);
/* Likewise, after it has put the model's defaults in place of what is unset, and drawn a seed if there is none. */
gboolean settings_resolve(Nvfp4Request *request, const Nvfp4Model *model, GError **error);
/* Gives G_MAXUINT64 if there is no limit. */
gboolean settings_memory_limit(const Nvfp4Request *request, guint64 *limit, GError **error);
/* `role` names the text in errors. */
gboolean settings_check_prompt(const char *prompt, const char *role, GError **error);
/* Puts `defaults` in place of `auto`. */
gboolean settings_resolve_guardrail(Nvfp4Request *request, Nvfp4Guardrail defaults, GError **error);
