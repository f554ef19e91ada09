#include "sources.h"

#include <math.h>

enum { GAP = 5 };

static Nvfp4Pull pull_source(Nvfp4Picture *picture, gpointer data)
{
    Source *source = data;
    g_assert_true(source->count < 0 || picture->index <= source->count);
    source->pulls = picture->index ? source->pulls + 1 : 1;
    g_assert_cmpint(source->pulls, ==, picture->index + 1);
    if (picture->index == source->count)
        return source->at_end == NVFP4_PULL_STOP ? NVFP4_PULL_STOP : NVFP4_PULL_ENDED;
    picture->width = source->width ? source->width : 48;
    picture->height = source->height ? source->height : 32;
    picture->pixels = source->buffer;
    picture->stride = 3 * picture->width + GAP;
    gsize row_size = picture->stride - GAP, first = row_size * picture->height * picture->index;
    g_assert_cmpuint(picture->stride * picture->height, <=, sizeof source->buffer);
    g_autoptr(GRand) rand = g_rand_new_with_seed(source->seed + picture->index);
    for (gsize i = 0; i < row_size * picture->height; i++)
        source->buffer[i + i / row_size * GAP] = source->pixels ? source->pixels[first + i] : (guint8)g_rand_int(rand);
    return NVFP4_PULL_PICTURE;
}

Nvfp4Input *add_source(Nvfp4Request *request, Nvfp4Role role, Source *source)
{
    return nvfp4_request_add_input(request, role, pull_source, source);
}

Nvfp4Input *add_control(Nvfp4Request *request, const char *kind, Source *source)
{
    Nvfp4Input *input = add_source(request, NVFP4_ROLE_CONTROL, source);
    nvfp4_input_set_kind(input, kind);
    return input;
}

/* Not the licence's, which every test of some families gets. */
static void keep_warning(Nvfp4Notice level, const char *text, gpointer data)
{
    if (level == NVFP4_NOTICE_WARNING && !g_str_has_prefix(text, "The guardrail's stages"))
        g_string_append_printf(data, "%s\n", text);
}

static gboolean keep_sound(const Nvfp4Sound *sound, gpointer data)
{
    GArray *samples = data;
    g_assert_cmpuint(sound->first * sound->channels, ==, samples->len);
    g_assert_cmpuint(sound->count, >, 0);
    g_array_append_vals(samples, sound->samples, sound->count * sound->channels);
    return TRUE;
}

static void free_result(gpointer data)
{
    Result *result = data;
    g_clear_error(&result->error);
    g_string_free(result->warnings, TRUE);
    g_array_unref(result->sound);
    g_byte_array_unref(result->frames);
    g_free(result);
}

Result *run_model(Nvfp4Model *model, Nvfp4Request *request, gboolean sound)
{
    Result *result = g_new0(Result, 1);
    g_test_queue_destroy(free_result, result);
    result->frames = g_byte_array_new();
    result->sound = g_array_new(FALSE, FALSE, sizeof(float));
    result->warnings = g_string_new(NULL);
    collect_frames(request, result->frames);
    nvfp4_request_set_notice_func(request, keep_warning, result->warnings);
    nvfp4_request_set_sound_func(request, sound ? keep_sound : NULL, result->sound);

    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, &result->error);
    if (!job)
        return result;
    result->promised_frames = nvfp4_job_get_frames(job);
    nvfp4_job_generate(job, NULL, &result->error);
    for (int i = 0; i < 3; i++) {
        result->planned[i] = nvfp4_job_get_planned_memory(job, NVFP4_PHASE_ENCODE + i);
        result->measured[i] = nvfp4_job_get_measured_memory(job, NVFP4_PHASE_ENCODE + i);
    }
    return result;
}

Result *run_request(const char *name, Nvfp4Request *request, gboolean sound)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, name);
    return run_model(model, request, sound);
}

Result *run_ok(const char *model, Nvfp4Request *request, gboolean sound)
{
    Result *result = run_request(model, request, sound);
    g_assert_no_error(result->error);
    return result;
}

gboolean same_frames(const Result *a, const Result *b)
{
    return a->frames->len == b->frames->len && memcmp(a->frames->data, b->frames->data, a->frames->len) == 0;
}

void assert_as_planned(const Result *result)
{
    for (int i = 0; i < 3; i++) {
        g_assert_cmpuint(result->planned[i], >, 0);
        g_assert_cmpuint(result->measured[i], ==, result->planned[i]);
    }
}

double worst_db(const guint8 *got, const guint8 *want, gsize size, gsize frame_size)
{
    double worst = 0;
    for (gsize first = 0; first < size; first += frame_size) {
        double squares = 0;
        for (gsize i = first; i < first + frame_size; i++)
            squares += (got[i] - want[i]) * (got[i] - want[i]);
        worst = MAX(worst, squares / (double)frame_size);
    }
    double db = 10 * log10(255 * 255 / worst);
    g_test_message("worst frame %.1f dB", db);
    return db;
}
