/* Lets a bin offer the properties of a child as its own. */
#pragma once

#include <gst/gst.h>

/* Installs a copy of each property that `child_type` itself declares, with ids from `first_id` on. The bin's accessors
 * forward those ids by name. */
void gst_nvfp4_mirror_properties(GObjectClass *klass, guint first_id, GType child_type);
