#include "gstnvfp4mirror.h"

/* GObject has no way to copy a GParamSpec, and leaves overrides out of the list that gst-inspect-1.0 prints. */
static GParamSpec *copy_spec(GParamSpec *spec)
{
    const char *name = spec->name, *nick = g_param_spec_get_nick(spec), *blurb = g_param_spec_get_blurb(spec);
    /* Only the child knows the time of its next clip, so control bindings belong on the child. */
    GParamFlags flags = spec->flags & ~GST_PARAM_CONTROLLABLE;

#define COPY_NUMBER(new_spec, number)                                                                                  \
    new_spec(name, nick, blurb, (number)->minimum, (number)->maximum, (number)->default_value, flags)

    switch (G_TYPE_FUNDAMENTAL(spec->value_type)) {
    case G_TYPE_INT:
        return COPY_NUMBER(g_param_spec_int, G_PARAM_SPEC_INT(spec));
    case G_TYPE_UINT:
        return COPY_NUMBER(g_param_spec_uint, G_PARAM_SPEC_UINT(spec));
    case G_TYPE_UINT64:
        return COPY_NUMBER(g_param_spec_uint64, G_PARAM_SPEC_UINT64(spec));
    case G_TYPE_DOUBLE:
        return COPY_NUMBER(g_param_spec_double, G_PARAM_SPEC_DOUBLE(spec));
    case G_TYPE_BOOLEAN:
        return g_param_spec_boolean(name, nick, blurb, G_PARAM_SPEC_BOOLEAN(spec)->default_value, flags);
    case G_TYPE_STRING:
        return g_param_spec_string(name, nick, blurb, G_PARAM_SPEC_STRING(spec)->default_value, flags);
    case G_TYPE_ENUM:
        return g_param_spec_enum(name, nick, blurb, spec->value_type, G_PARAM_SPEC_ENUM(spec)->default_value, flags);
    case G_TYPE_FLAGS:
        return g_param_spec_flags(name, nick, blurb, spec->value_type, G_PARAM_SPEC_FLAGS(spec)->default_value, flags);
    default:
        return g_param_spec_override(name, spec);
    }
#undef COPY_NUMBER
}

void gst_nvfp4_mirror_properties(GObjectClass *klass, guint first_id, GType child_type)
{
    g_autoptr(GTypeClass) child_class = g_type_class_ref(child_type);
    guint count;
    g_autofree GParamSpec **specs = g_object_class_list_properties(G_OBJECT_CLASS(child_class), &count);

    for (guint i = 0; i < count; i++)
        if (specs[i]->owner_type == child_type)
            g_object_class_install_property(klass, first_id + i, copy_spec(specs[i]));
}
