/* The input is a text to encode, and then a tokenizer's files. */
#include "text/tokenizer.h"

#include "harness.h"

static const char *const names[] = {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.json",
                                    "merges.txt"};

gboolean target_try(const char *input, gsize size)
{
    Part rest = {input, size}, sample = next_part(&rest);
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        harness_put(names[i], next_part(&rest), NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(harness_folder(), NULL, &error);
    if (!check_outcome(tokenizer != NULL, error))
        return FALSE;

    g_autofree char *text = g_utf8_make_valid(sample.bytes, (gssize)sample.size);
    g_autoptr(GArray) ids = tokenizer_encode(tokenizer, text, &error);
    check_outcome(ids != NULL, error);
    for (guint i = 0; ids && i < ids->len; i++)
        g_assert_cmpint(g_array_index(ids, gint32, i), >=, 0);
    g_assert_cmpint(tokenizer_eos(tokenizer), >=, -1);
    return ids != NULL;
}

#define TEXT "ab  a.b 12 <e> é solo\n"
#define VOCABULARY "{\"a\":0,\"b\":1,\"Ġ\":2,\".\":3,\"1\":4,\"2\":5,\"ab\":6,\"Ġa\":7,\"12\":8,\"Ġab\":9}"
#define ADDED "\"single_word\":false,\"lstrip\":true,\"rstrip\":false,\"normalized\":false,\"special\":true"
#define BYTE_LEVEL(regex) "{\"type\":\"ByteLevel\",\"add_prefix_space\":false,\"use_regex\":" regex "}"
#define MODEL(merges)                                                                                                  \
    "\"model\":{\"type\":\"BPE\",\"dropout\":null,\"unk_token\":null,\"byte_fallback\":false,\"ignore_merges\":false," \
    "\"vocab\":" VOCABULARY ",\"merges\":" merges "}"

/* The fixtures' vocabularies would take nearly all of the time, and of the mutations. */
void target_add_examples(GPtrArray *examples)
{
    /* clang-format off */
    static const char *const texts[] = {
        TEXT SEPARATOR "{\"added_tokens\":[{\"id\":10,\"content\":\"<e>\"," ADDED "}],"
                       "\"normalizer\":{\"type\":\"Sequence\",\"normalizers\":[{\"type\":\"NFKD\"},{\"type\":\"NFC\"}]},"
                       "\"pre_tokenizer\":{\"type\":\"Sequence\",\"pretokenizers\":["
                       "{\"type\":\"Split\",\"pattern\":{\"Regex\":\"(?i:'s)| ?\\\\p{L}+|\\\\s+(?!\\\\S)\"},"
                       "\"behavior\":\"Isolated\",\"invert\":false},"
                       "{\"type\":\"Split\",\"pattern\":{\"String\":\".\"},\"behavior\":\"Isolated\",\"invert\":false},"
                       "{\"type\":\"Digits\",\"individual_digits\":true}," BYTE_LEVEL("false") "]},"
                       MODEL("[[\"a\",\"b\"],[\"Ġ\",\"a\"],[\"Ġ\",\"ab\"]]") "}"
             SEPARATOR "{\"tokenizer_class\":\"PreTrainedTokenizerFast\",\"eos_token\":\"<e>\"}",
        TEXT SEPARATOR "{\"added_tokens\":[],\"normalizer\":null,\"pre_tokenizer\":" BYTE_LEVEL("true") ","
                       MODEL("[\"a b\",\"1 2\"]") "}"
             SEPARATOR "{\"tokenizer_class\":\"GPT2Tokenizer\",\"add_prefix_space\":true}"
             SEPARATOR "{\"eos_token\":{\"content\":\"<e>\"," ADDED "},\"additional_special_tokens\":[\"solo\"]}",
        TEXT SEPARATOR
             SEPARATOR "{\"tokenizer_class\":\"Qwen2Tokenizer\",\"eos_token\":\"<e>\",\"added_tokens_decoder\":{"
                       "\"10\":{\"content\":\"<e>\"," ADDED "},\"11\":{\"content\":\"solo\",\"single_word\":true}}}"
             SEPARATOR
             SEPARATOR VOCABULARY
             SEPARATOR "#version: 0.2\na b\nĠ a\n1 2\n",
    };
    /* clang-format on */
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        g_ptr_array_add(examples, g_bytes_new_static(texts[i], strlen(texts[i])));
}
