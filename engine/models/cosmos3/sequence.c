#include "models/cosmos3/sequence.h"

int64_t cosmos3_video_tokens(const Cosmos3Config *config, const VideoShape *video)
{
    return video->frames * divide_up(video->height, config->patch) * divide_up(video->width, config->patch);
}

int64_t cosmos3_token_count(const Cosmos3Config *config, const Sequence *sequence)
{
    return (sequence->control_count + 1) * cosmos3_video_tokens(config, &sequence->video) + sequence->sound_count +
           sequence->action_count;
}

TokenGrid cosmos3_token_grid(const Cosmos3Config *config, const Sequence *sequence, int dropped_controls)
{
    int64_t each = cosmos3_video_tokens(config, &sequence->video), frames = sequence->video.frames;
    return (TokenGrid){
        .tokens = cosmos3_token_count(config, sequence) - dropped_controls * each,
        .first = (sequence->control_count - dropped_controls) * each,
        .views = 1,
        .frames = frames,
        .per_frame = each / frames,
        .given_frames = sequence->clean_frames,
    };
}

int64_t cosmos3_denoised_tokens(const Cosmos3Config *config, const Sequence *sequence)
{
    return cosmos3_video_tokens(config, &sequence->video) + sequence->sound_count;
}

/* Time runs as if the clip had the base rate. */
typedef struct {
    float rate, base_rate;
} Pace;

typedef struct {
    int64_t rows, columns, frames;
    int64_t first_sound, first_action;
    Pace video, sound, actions;
    float time_start, space_start;
} Grid;

static void locate_token(const void *data, int64_t token, float position[AXIS_COUNT])
{
    const Grid *grid = data;
    int64_t time = token / grid->columns / grid->rows % grid->frames;
    int64_t row = token / grid->columns % grid->rows, column = token % grid->columns;
    Pace pace = grid->video;
    if (token >= grid->first_sound) {
        gboolean sound = token < grid->first_action;
        time = sound ? token - grid->first_sound : token - grid->first_action + 1;
        pace = sound ? grid->sound : grid->actions;
        row = column = 0;
    }
    position[AXIS_TIME] = (float)time / pace.rate * pace.base_rate + grid->time_start;
    position[AXIS_ROW] = (float)row + grid->space_start;
    position[AXIS_COLUMN] = (float)column + grid->space_start;
}

void cosmos3_place_tokens(Exec *exec, const Cosmos3Config *config, const Sequence *sequence, Prompt *prompt)
{
    const VideoShape *video = &sequence->video;
    int64_t tokens = cosmos3_token_count(config, sequence);
    float start = (float)(prompt->ids->len + config->modality_margin);
    float base_latent_fps = (float)(config->base_fps / video->time_factor);
    Grid grid = {
        .rows = divide_up(video->height, config->patch),
        .columns = divide_up(video->width, config->patch),
        .frames = video->frames,
        .first_sound = tokens - sequence->action_count - sequence->sound_count,
        .first_action = tokens - sequence->action_count,
        .video = {(float)(video->fps / video->time_factor), base_latent_fps},
        .sound = {(float)config->sound_fps, (float)config->base_fps},
        .actions = {(float)video->fps, base_latent_fps},
        .time_start = start,
        .space_start = config->space_starts_at_zero ? 0 : start,
    };
    if (!config->time_follows_fps)
        grid.video = grid.sound = grid.actions = (Pace){1, 1};
    prompt->rope = rope_new(exec, &config->rope, tokens, locate_token, &grid);
}
