/* What approximations cost and gain on the demo model: their score and error beside precision=exact, and their work. */
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../demo/measure.h"
#include "spy.h"

enum {
    SIDE = 128,       /* the one size that the demo knows */
    TOKEN_SCALE = 64, /* so its frames are as many blocks as those of 1280x720 */
};

typedef struct {
    int prompts, jobs;
    gint64 seed;
    double guidance;
    char *cache;
    char **settings; /* each PRECISION[,OPTIONS]; the first is unused, and stands for exact */
    int setting_count;
} Trial;

/* Of one clip, or the sum of a setting's. */
typedef struct {
    int colour, shape, direction;
    int made; /* 0 for a clip from the cache, which has no work or times */
    double decibels, attentions, scores, denoising_seconds, seconds;
} Tally;

static gboolean lend_frame(Nvfp4Frame *frame, gpointer data)
{
    GByteArray *frames = data;
    frame->strides[0] = 4 * (gsize)frame->width;
    g_byte_array_set_size(frames, frames->len + frame->strides[0] * frame->height);
    frame->planes[0] = frames->data + frames->len - frame->strides[0] * frame->height;
    return TRUE;
}

static gboolean take_frame(G_GNUC_UNUSED Nvfp4Frame *frame, G_GNUC_UNUSED gpointer data)
{
    return TRUE;
}

static GBytes *make_clip(Nvfp4Model *model, const Trial *trial, int index, const char *setting, Tally *tally,
                         GError **error)
{
    g_autofree char *prompt = prompt_for(reading_at(index));
    g_auto(GStrv) parts = g_strsplit(setting, ",", 2);
    g_autoptr(GByteArray) frames = g_byte_array_new();
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_prompt(request, prompt);
    nvfp4_request_set_seed(request, trial->seed + index);
    nvfp4_request_set_size(request, SIDE, SIDE);
    nvfp4_request_set_guidance(request, trial->guidance);
    nvfp4_request_set_threads(request, 1);
    nvfp4_request_set_precision(request, g_str_equal(parts[0], "exact")  ? NVFP4_PRECISION_EXACT
                                         : g_str_equal(parts[0], "fast") ? NVFP4_PRECISION_FAST
                                                                         : NVFP4_PRECISION_AUTO);
    nvfp4_request_set_options(request, parts[1]);
    nvfp4_request_set_output(request, NVFP4_FORMAT_RGBX, lend_frame, take_frame, frames);
    spy.has_fp4 = strstr(setting, "fp4") != NULL;
    spy.token_scale = TOKEN_SCALE;
    spy_on(request);
    clock_t start = clock();
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, error);
    if (!job || !nvfp4_job_generate(job, NULL, error))
        return NULL;
    tally->made++;
    tally->seconds += (double)(clock() - start) / CLOCKS_PER_SEC;
    tally->denoising_seconds += spy.denoising_seconds;
    tally->attentions += spy.total.attentions;
    tally->scores += spy.total.scores;
    return g_byte_array_free_to_bytes(g_steal_pointer(&frames));
}

static GBytes *exact_clip(Nvfp4Model *model, const Trial *trial, int index, Tally *tally, GError **error)
{
    if (!trial->cache)
        return make_clip(model, trial, index, "exact", tally, error);
    g_autofree char *path =
        g_strdup_printf("%s/%d-%" G_GINT64_FORMAT "-%g.rgbx", trial->cache, index, trial->seed, trial->guidance);
    char *contents;
    gsize size;
    if (g_file_get_contents(path, &contents, &size, NULL))
        return g_bytes_new_take(contents, size);
    g_autoptr(GBytes) clip = make_clip(model, trial, index, "exact", tally, error);
    return clip && g_file_set_contents(path, g_bytes_get_data(clip, NULL), (gssize)g_bytes_get_size(clip), error)
               ? g_steal_pointer(&clip)
               : NULL;
}

static void judge(int index, GBytes *clip, GBytes *exact, Tally *tally)
{
    gsize size;
    const guint8 *got = g_bytes_get_data(clip, &size), *want = g_bytes_get_data(exact, NULL);
    g_assert_cmpuint(g_bytes_get_size(exact), ==, size);
    Reading asked = reading_at(index);
    Reading seen = measure_clip(got, (int)(size / 4 / SIDE / SIDE), SIDE, SIDE);
    tally->colour += seen.colour == asked.colour;
    tally->shape += seen.shape == asked.shape;
    tally->direction += seen.direction == asked.direction;
    gint64 squares = 0;
    for (gsize i = 0; i < size; i++)
        squares += i % 4 < 3 ? (got[i] - want[i]) * (got[i] - want[i]) : 0;
    tally->decibels = 10 * log10(255.0 * 255 * 0.75 * (double)size / (double)squares);
}

/* The settings take turns, so that their times can be compared. `tallies` are [settings, prompts]. */
static gboolean run_share(const Trial *trial, int job, Tally *tallies)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, DEMO);
    g_autoptr(GError) error = NULL;
    for (int i = job; i < trial->prompts && !error; i += trial->jobs) {
        Tally *tally = &tallies[i];
        g_autoptr(GBytes) exact = exact_clip(model, trial, i, tally, &error);
        for (int s = 0; s < trial->setting_count && !error; s++, tally += trial->prompts) {
            g_autoptr(GBytes) clip =
                s ? make_clip(model, trial, i, trial->settings[s], tally, &error) : g_bytes_ref(exact);
            if (clip)
                judge(i, clip, exact, tally);
        }
    }
    if (error)
        g_printerr("%s\n", error->message);
    return !error;
}

/* In processes, since each has one spy. */
static gboolean run_trial(const Trial *trial, Tally *shared)
{
    int finished = 0;
    for (int job = 0; job < trial->jobs; job++)
        if (fork() == 0)
            _exit(!run_share(trial, job, shared));
    for (int status; wait(&status) > 0;)
        finished += status == 0;
    return finished == trial->jobs;
}

static int compare_errors(const void *a, const void *b)
{
    double first = ((const Tally *)a)->decibels, second = ((const Tally *)b)->decibels;
    return (first > second) - (first < second);
}

static Tally report(const char *setting, Tally *clips, int count)
{
    Tally sum = {0};
    qsort(clips, count, sizeof *clips, compare_errors);
    for (const Tally *clip = clips; clip < clips + count; clip++) {
        sum.colour += clip->colour;
        sum.shape += clip->shape;
        sum.direction += clip->direction;
        sum.made += clip->made;
        sum.attentions += clip->attentions;
        sum.scores += clip->scores;
        sum.denoising_seconds += clip->denoising_seconds;
        sum.seconds += clip->seconds;
    }
    printf("%s: colour %.1f%%, shape %.1f%%, direction %.1f%%; PSNR median %.1f, 5th percentile %.1f, worst %.1f dB\n",
           setting, 100.0 * sum.colour / count, 100.0 * sum.shape / count, 100.0 * sum.direction / count,
           clips[count / 2].decibels, clips[count / 20].decibels, clips[0].decibels);
    if (sum.made)
        printf("    a clip: %.1f blocks, %.3g attention scores a head, %.3f s denoising, %.3f s in all\n",
               sum.attentions / sum.made, sum.scores / sum.made, sum.denoising_seconds / sum.made,
               sum.seconds / sum.made);
    return sum;
}

/* Whether every setting's score is within 3 points of exact's. */
static gboolean report_all(const Trial *trial, Tally *tallies)
{
    printf("%d prompts from seed %" G_GINT64_FORMAT "\n", trial->prompts, trial->seed);
    Tally exact = report("exact", tallies, trial->prompts);
    int fall = 0;
    for (int s = 1; s < trial->setting_count; s++) {
        Tally sum = report(trial->settings[s], tallies += trial->prompts, trial->prompts);
        fall = MAX(MAX(fall, exact.colour - sum.colour), MAX(exact.shape - sum.shape, exact.direction - sum.direction));
    }
    return 100 * fall <= 3 * trial->prompts;
}

int main(int argc, char **argv)
{
    Trial trial = {400, (int)g_get_num_processors(), g_random_int(), .guidance = -1};
    const GOptionEntry entries[] = {
        {"prompts", 0, 0, G_OPTION_ARG_INT, &trial.prompts, "How many to score (400)", "N"},
        {"seed", 0, 0, G_OPTION_ARG_INT64, &trial.seed, "The first prompt's (a fresh one)", "N"},
        {"guidance", 0, 0, G_OPTION_ARG_DOUBLE, &trial.guidance, "For all settings (the demo's, which is none)", "G"},
        {"jobs", 0, 0, G_OPTION_ARG_INT, &trial.jobs, "How many clips to make at once (one for each processor)", "N"},
        {"cache", 0, 0, G_OPTION_ARG_FILENAME, &trial.cache, "Keeps the exact clips for later runs", "FOLDER"},
        {0},
    };
    g_autoptr(GOptionContext) options = g_option_context_new("PRECISION[,OPTIONS]...");
    g_autoptr(GError) error = NULL;
    g_option_context_add_main_entries(options, entries, NULL);
    gboolean valid = g_option_context_parse(options, &argc, &argv, &error) && trial.prompts > 0 && trial.jobs > 0;
    for (int i = 1; i < argc; i++)
        valid &= g_regex_match_simple("^(exact|auto|fast)(,|$)", argv[i], 0, 0);
    if (!valid) {
        g_printerr("%s\n", error ? error->message : "Give positive counts, and settings such as exact,step-reuse=0.1");
        return 2;
    }

    trial.settings = argv;
    trial.setting_count = argc;
    gsize size = sizeof(Tally) * argc * trial.prompts;
    Tally *tallies = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    gboolean passed = tallies != MAP_FAILED && run_trial(&trial, tallies) && report_all(&trial, tallies);
    g_free(trial.cache);
    return !passed;
}
