/* Planning a GPU's memory, streaming weights through it, and sharing it. */
#include "cuda/gpu.h"
#include "emulated.h"
#include "real_size.h"

#define NANO COSMOS3 "/nano"
#define GIB(bytes) ((double)(bytes) / (1 << 30))

static void set_limit(Fixture *f, guint64 limit)
{
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, limit);
    nvfp4_request_set_memory_limit(f->request, text);
}

/* More groups than there are slots, each a vector that scales the last one's result. */
enum { GROUP_COUNT = 6, WIDTH = 48, ROUNDS = 4 };

typedef struct {
    Vector vectors[GROUP_COUNT];
    WeightGroup groups[GROUP_COUNT];
    float result[WIDTH];
} Chain;

static void run_chain(Exec *exec, void *data)
{
    Chain *chain = data;
    exec_phase(exec, NVFP4_PHASE_DENOISE, ROUNDS);
    Tensor x = exec_tensor(exec, TYPE_F32, SHAPE(1, WIDTH));
    float *values = exec_write(exec, x);
    for (int i = 0; values && i < WIDTH; i++)
        values[i] = 1;
    if (values)
        exec_write_done(exec, x);
    for (int i = 0; i < ROUNDS * GROUP_COUNT; i++) {
        exec_use_weights(exec, &chain->groups[i % GROUP_COUNT]);
        RUN(exec, norm, x, x, .weight = chain->vectors[i % GROUP_COUNT]);
        exec_leave_weights(exec, &chain->groups[i % GROUP_COUNT], WEIGHTS_NEEDED_AGAIN);
    }
    const float *result = exec_read(exec, x);
    if (result) {
        memcpy(chain->result, result, sizeof chain->result);
        exec_read_done(exec, x);
    }
}

/* Nothing here makes the host wait, so only the events keep an upload from overtaking the slot's last reader. */
static void test_streaming(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    static const char *const names[] = {"input_layernorm", "input_layernorm_moe_gen", "post_attention_layernorm"};
    Checkpoint *checkpoint = checkpoint_open(&f->context->files, NANO "/transformer", NULL);
    Binder binder = binder_start(checkpoint);
    Chain chain = {0};
    binder_skip(&binder, "");
    for (int i = 0; i < GROUP_COUNT; i++) {
        binder.group = &chain.groups[i];
        binder_scope(&binder, "layers.%d.%s.", i / 3, names[i % 3]);
        bind_vector(&binder, &chain.vectors[i], "weight", WIDTH);
    }
    g_assert_true(binder_finish(&binder, NULL));

    Run run = {device_open_unchecked(f->context, f->request, NULL), f->request, run_chain, &chain};
    float resident_result[WIDTH];
    static const guint64 kept_counts[] = {GROUP_COUNT, 2, 0};
    for (gsize i = 0; i < G_N_ELEMENTS(kept_counts); i++) {
        guint64 kept = kept_counts[i];
        Plan plan;
        Usage measured;
        stand_in_counts()->overlapped_copies = 0;
        g_assert_true(run_plan(&run, (1 + kept + 2) * DEVICE_ALIGNMENT, &plan, NULL, NULL)); /* with x and two slots */
        g_assert_cmpuint(plan.usage.resident[NVFP4_PHASE_DENOISE], ==, kept * DEVICE_ALIGNMENT);
        g_assert_true(run_execute(&run, &plan, &measured, NULL, NULL));
        if (kept == GROUP_COUNT)
            memcpy(resident_result, chain.result, sizeof chain.result);
        else
            g_assert_cmpint(stand_in_counts()->overlapped_copies, >, 2);
        g_assert_cmpmem(chain.result, sizeof chain.result, resident_result, sizeof resident_result);
    }
    run.device->close(run.device);
    for (int i = 0; i < GROUP_COUNT; i++)
        weight_group_clear(&chain.groups[i]);
    checkpoint_free(checkpoint);
}

static void require_no_allocation(Nvfp4Phase phase, gint64 done, G_GNUC_UNUSED gint64 total, G_GNUC_UNUSED double eta,
                                  gpointer data)
{
    long *allocations = data;
    if (phase == NVFP4_PHASE_ENCODE && !done)
        *allocations = stand_in_counts()->allocations;
    else if (phase >= NVFP4_PHASE_ENCODE)
        g_assert_cmpint(stand_in_counts()->allocations, ==, *allocations);
}

static GBytes *run_within(Fixture *f, guint64 limit, guint64 *peak)
{
    set_limit(f, limit);
    g_autoptr(Nvfp4Job) job = new_job(f, NANO, NULL);
    stand_in_counts()->peak_bytes = 0;
    g_assert_true(nvfp4_job_generate(job, NULL, NULL));
    *peak = largest_planned(job);
    g_assert_cmpuint(*peak, <=, limit);
    g_assert_cmpuint(stand_in_counts()->peak_bytes, ==, *peak + LIBRARY_WORKSPACE_SIZE);
    for (Nvfp4Phase phase = NVFP4_PHASE_ENCODE; phase <= NVFP4_PHASE_DECODE; phase++)
        g_assert_cmpuint(nvfp4_job_get_planned_memory(job, phase), ==, nvfp4_job_get_measured_memory(job, phase));
    return g_bytes_new(f->frames->data, f->frames->len);
}

static void test_limits(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    long allocations;
    skip_self_check(f, 0);
    nvfp4_request_set_progress_func(f->request, require_no_allocation, &allocations);
    nvfp4_request_set_size(f->request, 96, 64); /* so that the peak is not the text tower's, which keeps nothing */
    guint64 most, least;
    g_autoptr(GBytes) unlimited = run_within(f, 1 << 30, &most);

    g_autoptr(GError) error = NULL;
    for (least = most; !error;) {
        set_limit(f, least - 1);
        g_autoptr(Nvfp4Job) job = new_job(f, NANO, &error);
        least = job ? largest_planned(job) : least;
    }
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY);
    assert_matches_glob(error->message, "*needs*on cuda:0, but memory-limit is*");
    g_assert_cmpuint(least, <, most);
    g_autoptr(GBytes) streamed = run_within(f, least, &least);
    g_assert_true(g_bytes_equal(streamed, unlimited));
}

static void report_plan(const RealSize *size, const char *situation, const Nvfp4Job *job)
{
    g_test_message("%s, %s: encode %.2f GiB, denoise %.2f GiB, decode %.2f GiB", size->name, situation,
                   GIB(nvfp4_job_get_planned_memory(job, NVFP4_PHASE_ENCODE)),
                   GIB(nvfp4_job_get_planned_memory(job, NVFP4_PHASE_DENOISE)),
                   GIB(nvfp4_job_get_planned_memory(job, NVFP4_PHASE_DECODE)));
}

static void test_real_size(Fixture *f, gconstpointer data)
{
    const RealSize *size = data;
    Machine *machine = stand_in_machine();
    g_autofree char *folder = write_real_size(f->request, size);
    machine->multiprocessors = 84;
    skip_self_check(f, 0);
    machine->memory = 80L << 30;
    g_autoptr(Nvfp4Job) job = new_job(f, folder, NULL);
    report_plan(size, "with room for all", job);
    guint64 unstreamed = largest_planned(job);
    g_clear_pointer(&job, nvfp4_job_free);

    /* The driver and a desktop take about 1 GiB of a card. */
    machine->memory = (size == &real_nano ? 11L : 15L) << 30;
    job = new_job(f, folder, NULL);
    g_assert_nonnull(job);
    report_plan(size, size == &real_nano ? "12 GB card" : "16 GB card", job);
    g_assert_cmpuint(largest_planned(job), <, machine->memory - (512 << 20));
    g_assert_true((largest_planned(job) == unstreamed) == (size == &real_nano));

    /* The first job has allocated nothing yet, but its plan counts. */
    g_autoptr(GError) error = NULL;
    g_assert_null(new_job(f, folder, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY);
    g_test_message("%s", error->message);
    assert_matches_glob(error->message, "*1280x720*the free memory is*");
}

static void test_unified_memory(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    stand_in_machine()->unified = true;
    stand_in_machine()->memory = 128 << 20; /* as it seems when the file cache has the rest */
    skip_self_check(f, 0);
    g_autoptr(Nvfp4Job) job = new_job(f, NANO, NULL);
    g_assert_nonnull(job);
    g_assert_cmpuint(f->context->reserved, ==, largest_planned(job));
    g_clear_pointer(&job, nvfp4_job_free);
    g_assert_cmpuint(f->context->reserved, ==, 0);
}

static gpointer generate_on_thread(gpointer job)
{
    return GINT_TO_POINTER(nvfp4_job_generate(job, NULL, NULL));
}

/* Two jobs share the first GPU, and each runs on another thread than the one that made it. */
static void test_threads(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    enum { JOBS = 3 };
    stand_in_machine()->gpus = 2;
    skip_self_check(f, 0);
    nvfp4_request_set_frames(f->request, 1);
    nvfp4_request_set_guidance(f->request, 1);
    GByteArray *frames[JOBS];
    Nvfp4Job *jobs[JOBS];
    GThread *threads[JOBS];
    for (int i = 0; i < JOBS; i++) {
        collect_frames(f->request, frames[i] = g_byte_array_new());
        nvfp4_request_set_device(f->request, i < 2 ? "cuda:0" : "cuda:1");
        jobs[i] = new_job(f, NANO, NULL);
    }
    for (int i = 0; i < JOBS; i++)
        threads[i] = g_thread_new(NULL, generate_on_thread, jobs[i]);
    for (int i = 0; i < JOBS; i++)
        g_assert_true(g_thread_join(threads[i]));
    for (int i = JOBS - 1; i >= 0; i--) {
        g_assert_cmpmem(frames[i]->data, frames[i]->len, frames[0]->data, frames[0]->len);
        g_byte_array_unref(frames[i]);
        nvfp4_job_free(jobs[i]);
    }
}

int main(int argc, char **argv)
{
    emulated_test_init(&argc, &argv);
    add_test("/streaming", NULL, test_streaming);
    add_test("/limits", NULL, test_limits);
    add_test("/real-size/nano", &real_nano, test_real_size);
    add_test("/real-size/super", &real_super, test_real_size);
    add_test("/unified", NULL, test_unified_memory);
    add_test("/threads", NULL, test_threads);
    return g_test_run();
}
