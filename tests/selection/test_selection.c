/* Runs itself with selections, where it has only some empty cases. */
#include <glib.h>

#define CASES "NVFP4_TEST_CASES"

static const char *program;

static gboolean passes(const char *cases, const char *arguments)
{
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), CASES, cases, TRUE);
    g_autofree char *line = g_strconcat(program, "\n", arguments, NULL);
    g_auto(GStrv) words = g_strsplit(g_strchomp(line), "\n", -1);
    g_autofree char *said = NULL;
    int status;
    g_assert_true(g_spawn_sync(NULL, words, environment, 0, NULL, NULL, &said, NULL, &status, NULL));
    g_assert_cmpint(status != 0, ==, strstr(said, "Bail out!") != NULL);
    return status == 0;
}

static void test_matching(void)
{
    g_assert_true(passes("/a/b/c", ""));
    g_assert_true(passes("/a/b/c", "-p\n/a/b/c"));
    g_assert_true(passes("/a/b/c", "-p=/a/b"));
    g_assert_true(passes("/a/b/c /d", "-r\n/a\n-r\n/d"));
}

static void test_empty(void)
{
    g_assert_false(passes("", ""));
    g_assert_false(passes("/a/b/c", "-p\n/a"));
    g_assert_false(passes("/a/bc", "-p=/a/b"));
    g_assert_false(passes("/a/b/c", "-r\n/b"));
    g_assert_false(passes("/a /b", "-p\n/a\n-p\n/c\n-p\n/b"));
}

static void do_nothing(void)
{
}

int main(int argc, char **argv)
{
    program = argv[0];
    g_test_init(&argc, &argv, NULL);
    if (g_getenv(CASES)) {
        g_auto(GStrv) names = g_strsplit(g_getenv(CASES), " ", -1);
        for (char **name = names; *name; name++)
            g_test_add_func(*name, do_nothing);
    } else {
        g_test_add_func("/matching", test_matching);
        g_test_add_func("/empty", test_empty);
    }
    return g_test_run();
}
