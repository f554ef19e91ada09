/* Tries the target on its examples, and on damaged copies of them that are the same in each run. */
#include <stdlib.h>

#include "target.h"

static void damage(GRand *random, GString *input)
{
    static const char *const words[] = {"0",  "-1",   "4294967296", "9223372036854775807", "1e999", "null",
                                        "[]", "\"\"", "{}",         "\xff\xff\xff\xff"};
    int size = (int)input->len, place = g_rand_int_range(random, 0, size);
    int length = g_rand_int_range(random, 1, MIN(size - place, 16) + 1);
    switch (g_rand_int_range(random, 0, 5)) {
    case 0:
        input->str[place] = (char)(input->str[place] ^ 1 << g_rand_int_range(random, 0, 8));
        break;
    case 1:
        input->str[place] = (char)g_rand_int(random);
        break;
    case 2:
        g_string_erase(input, place, MIN(length, size - 1));
        break;
    case 3:
        g_string_insert_len(input, g_rand_int_range(random, 0, size), input->str + place, length);
        break;
    default:
        /* The next number becomes another value, which keeps JSON well formed. */
        place += (int)strcspn(input->str + place, "0123456789");
        g_string_erase(input, place, (gssize)strspn(input->str + place, "0123456789."));
        g_string_insert(input, place, words[g_rand_int_range(random, 0, G_N_ELEMENTS(words))]);
    }
}

/* From a copy with nothing after it, so that a sanitizer sees any read beyond. */
static gboolean try_exactly(const void *input, gsize size)
{
    g_autofree char *copy = g_memdup2(input, size);
    return target_try(copy, size);
}

static void test_damaged_copies(gconstpointer rounds)
{
    g_autoptr(GPtrArray) examples = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    target_add_examples(examples);
    guint sound = 0;
    for (guint i = 0; i < examples->len; i++)
        sound += try_exactly(g_bytes_get_data(examples->pdata[i], NULL), g_bytes_get_size(examples->pdata[i]));
    g_test_message("%u of %u examples are accepted", sound, examples->len);
    /* Some show a refusal, but examples that had gone stale would test nothing. */
    g_assert_cmpuint(2 * sound, >, examples->len);

    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    guint accepted = 0, count = strtoul(rounds, NULL, 10);
    for (guint round = 0; round < count; round++) {
        GBytes *example = examples->pdata[round % examples->len];
        g_autoptr(GString) input = g_string_new_len(g_bytes_get_data(example, NULL), (gssize)g_bytes_get_size(example));
        for (int faults = g_rand_int_range(random, 1, 4); faults > 0; faults--)
            damage(random, input);
        accepted += try_exactly(input->str, input->len);
    }
    g_test_message("%u of %u damaged copies are accepted", accepted, count);
    g_assert_cmpuint(accepted, >, 0);
    g_assert_cmpuint(accepted, <, count);
}

/* The argument is the number of copies. */
int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/damaged-copies", argc > 1 ? argv[1] : "1000", test_damaged_copies);
    return g_test_run();
}
