/* The recipe. Each frame is a picture of its own: an edit of the next init picture, or else made from the next seed. */
#include "models/mage/recipe.h"

#include "models/mage/clip.h"
#include "runtime/layers.h"
#include "runtime/output.h"
#include "sampling/noise.h"

typedef struct {
    MageClip *clip;
    Pictures pictures;
    int frame;
    Tensor modulation;
    Tensor latents; /* of the frame, and then of its inputs */
    Tensor noise;   /* that a frame starts from: [tokens, channels] */
    MagePosterior posteriors[MAGE_MAX_PICTURES];
    Rope rope;
    MageBranch branches[MAGE_MAX_BRANCHES];
} Work;

/* The first frame may be the only one, so each of its phases gives its weights back. The later ones keep what fits. */
static void begin_phase(Exec *exec, const Work *work, Nvfp4Phase phase, gint64 total)
{
    exec_phase_within(exec, work->frame ? NVFP4_PHASE_DENOISE : phase, phase, total);
}

static WeightsFuture future_of(const Work *work)
{
    return work->frame ? WEIGHTS_NEEDED_AGAIN : WEIGHTS_FINISHED;
}

static void start_work(Exec *exec, Work *work)
{
    const MageClip *clip = work->clip;
    const MageConfig *config = &clip->model->config;
    int64_t height = clip->request->height / MAGE_PATCH, width = clip->request->width / MAGE_PATCH;
    work->latents = exec_tensor(exec, TYPE_F32, SHAPE(1 + clip->input_count, height, width, config->channels));
    work->noise = exec_tensor(exec, TYPE_F32, SHAPE(height * width, config->channels));
    for (int b = 0; b < clip->branch_count; b++)
        work->branches[b].velocity = exec_tensor(exec, TYPE_F32, work->noise.rank, work->noise.shape);
    for (int i = 0; i < clip->input_count; i++) {
        work->posteriors[i].mean = exec_tensor(exec, TYPE_F32, SHAPE(height, width, config->channels));
        work->posteriors[i].deviation = exec_tensor(exec, TYPE_F32, SHAPE(height, width, config->channels));
    }
    work->rope = mage_place_tokens(exec, config, work->latents);
    work->modulation = exec_tensor(exec, TYPE_F32, SHAPE(clip->schedule.steps, mage_modulation_width(config)));
    modulations_fill(exec, &clip->modulations, clip->transformer, &clip->schedule, work->modulation);
    pictures_open(exec, &work->pictures, clip->input_count);
}

static void count_layer(Exec *exec, int layer, void *data)
{
    exec_progress(exec, *(const int *)data + layer + 1);
}

/* Leaves each branch's text in the arena. */
static void run_text_encoder(Exec *exec, Work *work, const MagePrompt *prompts, int progress)
{
    MageClip *clip = work->clip;
    const MageConfig *config = &clip->model->config;
    for (int b = 0; b < clip->branch_count; b++)
        work->branches[b].text = exec_activations(exec, SHAPE(mage_prompt_rows(&prompts[b]), config->width));
    guint64 mark = exec_mark(exec);
    LanguagePass passes[MAGE_MAX_BRANCHES];
    for (int b = 0; b < clip->branch_count; b++)
        passes[b] = (LanguagePass){prompts[b].tokens,
                                   exec_activations(exec, SHAPE(prompts[b].tokens->ids->len, config->text_width))};
    language_set_future(clip->language, future_of(work));
    language_encode(exec, clip->language, passes, clip->branch_count, count_layer, &progress);
    for (int b = 0; b < clip->branch_count; b++)
        mage_embed_text(exec, clip->transformer,
                        tensor_slice(passes[b].state, 0, prompts[b].dropped, mage_prompt_rows(&prompts[b])),
                        work->branches[b].text, future_of(work));
    exec_release(exec, mark);
}

static void encode_text(Exec *exec, Work *work, int progress)
{
    MagePrompt prompts[MAGE_MAX_BRANCHES] = {0};
    gboolean built = exec_ok(exec);
    for (int b = 0; built && b < work->clip->branch_count; b++)
        built = mage_clip_prompt(work->clip, b, &work->pictures, &prompts[b], &exec->error);
    if (built)
        run_text_encoder(exec, work, prompts, progress);
    for (int b = 0; b < MAGE_MAX_BRANCHES; b++)
        mage_prompt_clear(&prompts[b]);
}

static int text_layers(const Work *work)
{
    return language_config(work->clip->language)->layers;
}

static void encode_picture(Exec *exec, Work *work, int slot)
{
    mage_encode(exec, work->clip->encoder, work->pictures.stretched, work->posteriors[slot], future_of(work));
    exec_progress(exec, slot + 1);
}

static void encode_first(Exec *exec, Work *work)
{
    const MageClip *clip = work->clip;
    for (int i = 0; i < clip->input_count && pictures_pull(exec, &work->pictures, i, clip->inputs[i], 0); i++)
        encode_picture(exec, work, i);
    encode_text(exec, work, clip->input_count);
}

/* The text encoder sees the picture too, so only the references' latents are left from the last frame. */
static gboolean encode_next(Exec *exec, Work *work)
{
    MageClip *clip = work->clip;
    if (!pictures_pull(exec, &work->pictures, 0, clip->inputs[0], work->frame)) {
        if (clip->request->frames && exec_running(exec))
            request_notify(clip->request, NVFP4_NOTICE_WARNING,
                           "The init input ended after %d pictures, so the clip has that many frames and not %u.",
                           work->frame, clip->request->frames);
        return FALSE;
    }
    begin_phase(exec, work, NVFP4_PHASE_ENCODE, 1 + text_layers(work));
    mage_keep_blocks(exec, clip->transformer);
    encode_picture(exec, work, 0);
    encode_text(exec, work, 1);
    return TRUE;
}

/* The frames of an edited video share their seed, so that they differ no more than their pictures do. */
static void draw_latents(Exec *exec, Work *work)
{
    const MageClip *clip = work->clip;
    guint64 seed = clip->request->seed + (clip->has_init ? 0 : work->frame);
    if (!clip->has_init || !work->frame)
        watermark_fill(exec, &clip->key, seed, work->noise);
    exec_copy(exec, as_rows(tensor_at(work->latents, 0)), work->noise);
    Noise noise = noise_start(seed);
    for (int i = 0; i < clip->input_count; i++) {
        Tensor sample = tensor_slice(work->latents, 0, 1 + i, 1), rows = as_rows(sample);
        noise_fill_latents(exec, &noise, sample);
        RUN(exec, activate, .in = rows, .factor = as_rows(work->posteriors[i].deviation), .out = rows);
        RUN(exec, combine, rows, {{1, rows}, {1, as_rows(work->posteriors[i].mean)}});
    }
    noise_clear(&noise);
}

/* The decoder costs a few percent of a step, so a preview is a whole picture. */
static void show_estimate(Exec *exec, const Work *work, int step)
{
    const MageClip *clip = work->clip;
    const Nvfp4Request *request = clip->request;
    guint64 mark = exec_mark(exec);
    Tensor noisy = tensor_at(work->latents, 0), estimate = exec_tensor(exec, TYPE_F32, noisy.rank, noisy.shape);
    RUN(exec, combine, as_rows(estimate),
        {{1, as_rows(noisy)}, {-clip->schedule.sigmas[step], work->branches[0].velocity}});
    Tensor bytes = exec_tensor(exec, TYPE_U8, SHAPE(request->height, 3 * (int64_t)request->width));
    exec_run(exec,
             &(Op){OP_PIXELS,
                   .pixels = {mage_decode(exec, clip->decoder, estimate, WEIGHTS_NEEDED_AGAIN), {bytes}, PIXELS_RGB}});
    const guint8 *pixels = exec_read(exec, bytes);
    if (pixels) {
        if (exec_ok(exec))
            request->preview(&(Nvfp4Preview){step + 1, clip->schedule.steps, 1, 1, request->width, request->height,
                                             pixels, (gsize)bytes.shape[1]},
                             request->preview_data);
        exec_read_done(exec, bytes);
    }
    exec_release(exec, mark);
}

static void denoise(Exec *exec, Work *work)
{
    MageClip *clip = work->clip;
    const Schedule *schedule = &clip->schedule;
    Tensor x = as_rows(tensor_at(work->latents, 0)), velocity = work->branches[0].velocity;
    float guidance = (float)clip->request->guidance;
    begin_phase(exec, work, NVFP4_PHASE_DENOISE, schedule->steps);
    draw_latents(exec, work);
    guint64 mark = exec_mark(exec);
    Steps steps = steps_begin(schedule->steps, schedule->sigmas);
    for (int b = 0; b < clip->branch_count; b++)
        steps_add_branch(exec, &steps, NULL, x.shape[0], clip->model->config.width);
    while (steps_next(exec, &steps)) {
        int step = steps.index, branches = steps.mode.unguided ? 1 : clip->branch_count;
        mage_predict(exec, clip->transformer, &steps, work->latents, work->rope,
                     tensor_slice(work->modulation, 0, step, 1), work->branches, branches);
        if (branches > 1)
            RUN(exec, combine, velocity, {{guidance, velocity}, {1 - guidance, work->branches[1].velocity}});
        if (clip->request->preview)
            show_estimate(exec, work, step);
        RUN(exec, combine, x, {{1, x}, {schedule->sigmas[step + 1] - schedule->sigmas[step], velocity}});
        exec_require_finite(exec, x, "The transformer");
        exec_progress(exec, step + 1);
    }
    exec_release(exec, mark);
}

static void decode(Exec *exec, const Work *work)
{
    guint64 mark = exec_mark(exec);
    begin_phase(exec, work, NVFP4_PHASE_DECODE, 1);
    output_frame(exec, work->frame,
                 mage_decode(exec, work->clip->decoder, tensor_at(work->latents, 0), future_of(work)));
    exec_progress(exec, 1);
    exec_release(exec, mark);
}

void mage_generate(Exec *exec, void *data)
{
    MageClip *clip = data;
    Work work = {clip, .pictures = clip->planned};
    begin_phase(exec, &work, NVFP4_PHASE_ENCODE, clip->input_count + text_layers(&work));
    start_work(exec, &work);
    guint64 before_text = exec_mark(exec);
    encode_first(exec, &work);
    /* From the third on, all frames use memory alike. */
    int frames = clip->request->frames ? (int)clip->request->frames : G_MAXINT;
    for (; work.frame < (exec->dry ? MIN(frames, 3) : frames) && exec_ok(exec); work.frame++) {
        if (work.frame && clip->has_init) {
            exec_release(exec, before_text);
            if (!encode_next(exec, &work))
                break;
        }
        denoise(exec, &work);
        decode(exec, &work);
    }
    pictures_close(&work.pictures);
}
