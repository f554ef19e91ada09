/* For tests/oracle/tokenizer_compare.py: reads NUL-terminated texts from stdin, and prints a line of ids for each. */
#include <stdio.h>

#include "text/tokenizer.h"

static gboolean dump(const char *folder, GError **error)
{
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(folder, NULL, error);
    if (!tokenizer)
        return FALSE;
    g_autofree char *text = NULL;
    for (size_t capacity = 0; getdelim(&text, &capacity, '\0', stdin) > 0;) {
        g_autoptr(GArray) ids = tokenizer_encode(tokenizer, text, error);
        if (!ids)
            return FALSE;
        for (guint i = 0; i < ids->len; i++)
            printf("%d ", g_array_index(ids, gint32, i));
        putchar('\n');
    }
    return TRUE;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (argc == 2 && dump(argv[1], &error))
        return 0;
    fprintf(stderr, "%s\n", error ? error->message : "Usage: tokenizer-dump FOLDER < TEXTS");
    return 1;
}
