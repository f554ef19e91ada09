#include "tables.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "support.h"

#define INT8_DECLARATION "{\"format\": \"int8_tensorwise\", \"convrot\": true, \"convrot_groupsize\": 256}"

enum { NAME, DTYPE, CENTRE, EXPONENT, FIRST_AXIS, TABLE_LIMIT = 1 << 18 };

float *draw(const char *name, gint64 count, int centre, int exponent)
{
    float *values = g_new(float, count), unit = ldexpf(1, exponent);
    guint64 first = (guint64)crc32_of(name) << 32;
    for (gint64 i = 0; i < count; i++) {
        guint64 x = (first + i) * 0x9e3779b97f4a7c15;
        values[i] = (float)((int)((x ^ x >> 31) * 0xbf58476d1ce4e5b9 >> 57) - 64 + centre) * unit;
    }
    return values;
}

/* For zero, and numbers that are exact and normal in F16. */
static guint16 f16_bits(float value)
{
    int exponent;
    float mantissa = frexpf(fabsf(value), &exponent);
    return value == 0 ? 0 : (value < 0) << 15 | (exponent + 14) << 10 | ((int)ldexpf(mantissa, 11) & 0x3ff);
}

static gint64 number(const char *word)
{
    return g_ascii_strtoll(word, NULL, 10);
}

static gint64 count_of(char **words)
{
    gint64 count = 1;
    for (char **size = words + FIRST_AXIS; *size; size++)
        count *= number(*size);
    return count;
}

static gint64 size_of(char **words)
{
    return count_of(words) * number(words[DTYPE] + 1) / 8;
}

static void write_values(FILE *file, char **words)
{
    gint64 count = count_of(words);
    g_autofree float *values = draw(words[NAME], count, (int)number(words[CENTRE]), (int)number(words[EXPONENT]));
    g_autofree guint8 *bytes = g_malloc(size_of(words));
    gint64 size = size_of(words) / count;
    for (gint64 i = 0; i < count; i++) {
        guint16 narrow = size == 2 ? f16_bits(values[i]) : (guint8)(gint8)values[i];
        memcpy(bytes + i * size, size == 4 ? (const void *)&values[i] : &narrow, size);
    }
    g_assert_cmpuint(fwrite(*words[DTYPE] == 'U' ? (const void *)INT8_DECLARATION : bytes, size, count, file), ==,
                     count);
}

static char *read_table(const char *folder)
{
    g_autoptr(GBytes) packed = read_in(folder, "table.gz");
    g_autoptr(GZlibDecompressor) zlib = g_zlib_decompressor_new(G_ZLIB_COMPRESSOR_FORMAT_GZIP);
    char *text = g_malloc0(TABLE_LIMIT + 1);
    g_assert_cmpint(g_converter_convert(G_CONVERTER(zlib), g_bytes_get_data(packed, NULL), g_bytes_get_size(packed),
                                        text, TABLE_LIMIT, G_CONVERTER_INPUT_AT_END, &(gsize){0}, &(gsize){0}, NULL),
                    ==, G_CONVERTER_FINISHED);
    return text;
}

static void write_checkpoint(const char *path, char *table, gboolean sparse)
{
    g_auto(GStrv) lines = g_strsplit(table, "\n", -1);
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_autoptr(GString) header = g_string_new(NULL);
    gint64 end = 0;
    for (char **line = lines; *line; line++) {
        if (!**line)
            continue;
        char **words = g_strsplit(*line, " ", -1);
        g_autofree char *shape = g_strjoinv(",", words + FIRST_AXIS);
        g_string_append_printf(header,
                               "%c\"%s\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%" G_GINT64_FORMAT
                               ",%" G_GINT64_FORMAT "]}",
                               header->len ? ',' : '{', words[NAME], words[DTYPE], shape, end, end + size_of(words));
        end += size_of(words);
        g_ptr_array_add(entries, words);
    }
    g_string_append_c(header, '}');
    FILE *file = fopen(path, "wb");
    g_assert_nonnull(file);
    g_assert_cmpuint(fwrite(&(guint64){header->len}, sizeof(guint64), 1, file), ==, 1);
    g_assert_cmpuint(fwrite(header->str, header->len, 1, file), ==, 1);
    for (guint i = 0; i < entries->len; i++) {
        char **words = entries->pdata[i];
        if (sparse && *words[DTYPE] != 'U' && !g_str_has_prefix(words[NAME], "latents_"))
            g_assert_no_errno(fseeko(file, size_of(words), SEEK_CUR));
        else
            write_values(file, words);
    }
    g_assert_no_errno(fclose(file));
    g_assert_no_errno(truncate(path, (off_t)(sizeof(guint64) + header->len + end)));
}

char *expand_model(const char *name, const char *pattern, const char *replacement)
{
    g_autofree char *original = g_build_filename("..", "h3_codecs", name, NULL);
    char *top = copy_model(original);
    g_autofree char *folder = g_build_filename(top, g_str_has_suffix(name, "video-official") ? "source" : NULL, NULL);
    g_autofree char *table = read_table(folder), *path = g_build_filename(folder, WEIGHTS, NULL);
    g_autoptr(GRegex) regex = pattern ? g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL) : NULL;
    g_autofree char *edited = regex ? g_regex_replace(regex, table, -1, 0, replacement, 0, NULL) : NULL;
    write_checkpoint(path, edited ? edited : table, g_str_has_prefix(name, "real"));
    return top;
}
