/* GLib passes a test program that runs no case, so a mistyped or outdated -p or -r would go unnoticed. The linker puts
 * these functions in place of GLib's, and they fail a program in which any selection, or the whole, is empty. */
#include <glib.h>

typedef struct {
    const char *path;
    gboolean at_any_depth, matched;
} Selection;

static GArray *selections;
static gboolean has_cases;

#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(g_test_init);
WRAPPED(g_test_add_func);
WRAPPED(g_test_add_data_func);
WRAPPED(g_test_add_data_func_full);
WRAPPED(g_test_add_vtable);
WRAPPED(g_test_run);

void __wrap_g_test_init(int *argc, char ***argv, ...)
{
    selections = g_array_new(FALSE, FALSE, sizeof(Selection));
    for (char **word = *argv + 1; *word; word++) {
        if (!g_regex_match_simple("^(-p|-r|--run-prefix)(=|$)", *word, G_REGEX_RAW, 0))
            continue;
        const char *equals = strchr(*word, '=');
        Selection selection = {equals ? equals + 1 : word[1], .at_any_depth = !g_str_has_prefix(*word, "-p")};
        if (selection.path)
            g_array_append_val(selections, selection);
    }
    va_list options;
    va_start(options, argv);
    g_assert_null(va_arg(options, const char *)); /* they could not be passed on */
    va_end(options);
    __real_g_test_init(argc, argv, NULL);
}

/* -p takes a case, or the cases right below a path. */
static gboolean selects(const Selection *selection, const char *name)
{
    if (!g_str_has_prefix(name, selection->path))
        return FALSE;
    const char *rest = name + strlen(selection->path);
    return !*rest || (*rest == '/' && (selection->at_any_depth || !strchr(rest + 1, '/')));
}

static const char *note_case(const char *name)
{
    has_cases = TRUE;
    for (guint i = 0; i < selections->len; i++) {
        Selection *selection = &g_array_index(selections, Selection, i);
        selection->matched |= selects(selection, name);
    }
    return name;
}

void __wrap_g_test_add_func(const char *name, GTestFunc test)
{
    __real_g_test_add_func(note_case(name), test);
}

void __wrap_g_test_add_data_func(const char *name, gconstpointer data, GTestDataFunc test)
{
    __real_g_test_add_data_func(note_case(name), data, test);
}

void __wrap_g_test_add_data_func_full(const char *name, gpointer data, GTestDataFunc test, GDestroyNotify free_data)
{
    __real_g_test_add_data_func_full(note_case(name), data, test, free_data);
}

void __wrap_g_test_add_vtable(const char *name, gsize size, gconstpointer data, GTestFixtureFunc set_up,
                              GTestFixtureFunc test, GTestFixtureFunc tear_down)
{
    __real_g_test_add_vtable(note_case(name), size, data, set_up, test, tear_down);
}

int __wrap_g_test_run(void)
{
    if (!has_cases) {
        g_print("Bail out! This program has no case.\n");
        return 1;
    }
    for (guint i = 0; i < selections->len; i++) {
        const Selection *selection = &g_array_index(selections, Selection, i);
        if (!selection->matched) {
            g_print("Bail out! %s selects no case. -l lists them; -p goes one level down, and -r all the way.\n",
                    selection->path);
            return 1;
        }
    }
    return __real_g_test_run();
}
