/* The generator's properties, and what they mean to the engine. The caller does the locking. */
#pragma once

#include "gstnvfp4.h"

typedef struct GstNvfp4Settings GstNvfp4Settings;

void gst_nvfp4_settings_install_properties(GObjectClass *klass);

GstNvfp4Settings *gst_nvfp4_settings_new(void);
GstNvfp4Settings *gst_nvfp4_settings_copy(const GstNvfp4Settings *self);
void gst_nvfp4_settings_free(GstNvfp4Settings *self);

void gst_nvfp4_settings_set(GstNvfp4Settings *self, guint property_id, const GValue *value);
void gst_nvfp4_settings_get(const GstNvfp4Settings *self, guint property_id, GValue *value);
guint gst_nvfp4_settings_get_num_frames(const GstNvfp4Settings *self);
/* Returns FALSE if no seed has been set. */
gboolean gst_nvfp4_settings_get_seed(const GstNvfp4Settings *self, guint64 *seed);

gboolean gst_nvfp4_settings_same_model(const GstNvfp4Settings *a, const GstNvfp4Settings *b);
Nvfp4Model *gst_nvfp4_settings_make_model(const GstNvfp4Settings *self, Nvfp4Context *context);
/* Reads the prompt files. The size, rate, length and callbacks are left to the caller. */
Nvfp4Request *gst_nvfp4_settings_make_request(const GstNvfp4Settings *self, GError **error);
