#include "convert/stream.h"

#include <unistd.h>

#include "checkpoint/file.h"
#include "layouts/layer.h"
#include "runtime/error.h"
#include "runtime/eta.h"

enum { PIECE_BYTES = 256 << 10, COPY_BYTES = 4 << 20, CACHE_LINE = 64 };

typedef struct {
    float largest;
    Loss loss;
} PieceResult;

typedef struct Pass Pass;

/* A piece of the tensor, in its worker's memory. */
typedef struct {
    guint8 *bytes;
    guint64 offset, size;
    PieceResult *result;
} Piece;

typedef gboolean (*PieceFunc)(const Pass *pass, const Piece *piece, GError **error);

/* One tensor on its way. */
struct Pass {
    const Stream *stream;
    const Network *network;
    const Item *item;
    const OutputFile *file;
    gboolean is_float;
    Band layer;                      /* what its bands have in common */
    guint64 piece_size, worker_size; /* a worker's memory holds a piece, then its codes and scratch */
    gint64 pieces;
    guint8 *memory;
    PieceResult *results;
    PieceFunc func;
    atomic_bool *stop;
    GError **error; /* belongs to the worker that sets `stop` */
};

void stream_advance(Stream *stream, guint64 bytes)
{
    stream->done += bytes;
    double eta = eta_seconds(stream->started, (double)stream->done, (double)stream->total);
    if (stream->options->progress && (bytes || !stream->done))
        stream->options->progress(NVFP4_PHASE_LOAD, (gint64)stream->done, (gint64)stream->total, eta,
                                  stream->options->progress_data);
}

static void run_piece(const void *context, int64_t index, int worker)
{
    const Pass *pass = context;
    const StoredTensor *source = pass->item->source;
    Piece piece = {pass->memory + worker * pass->worker_size, index * pass->piece_size,
                   .result = &pass->results[index]};
    piece.size = MIN(pass->piece_size, source->size - piece.offset);
    g_autoptr(GError) error = NULL;
    if ((g_cancellable_set_error_if_cancelled(pass->stream->cancellable, &error) ||
         !stored_read(source, piece.offset, piece.bytes, piece.size, &error) || !pass->func(pass, &piece, &error)) &&
        !atomic_exchange(pass->stop, true))
        g_propagate_error(pass->error, g_steal_pointer(&error));
}

static gboolean run_pass(const Pass *pass, PieceFunc func, GError **error)
{
    atomic_bool stop = false;
    Pass running = *pass;
    running.func = func, running.stop = &stop, running.error = error;
    pool_run(pass->stream->pool, pass->stream->threads, &stop, run_piece, &running, pass->pieces);
    return !atomic_load(&stop);
}

static gboolean write_slot(const Pass *pass, int index, guint64 offset, const void *bytes, gsize size, GError **error)
{
    offset += pass->network->header->len + pass->item->slots[index].offset;
    return output_file_write(pass->file, bytes, size, offset, error);
}

static int value_size(const Pass *pass)
{
    return pass->layer.encoding == ENCODING_F32 ? 4 : 2;
}

static gboolean measure_piece(const Pass *pass, const Piece *piece, GError **error)
{
    const StoredTensor *source = pass->item->source;
    piece->result->largest =
        quantize_largest(pass->stream->isa, piece->bytes, pass->layer.encoding, (gint64)piece->size / value_size(pass));
    return isfinite(piece->result->largest) ||
           fail(error, NVFP4_ERROR_BAD_MODEL,
                "Tensor %.200s in %s holds NaN or infinite values. Download it again, or use another checkpoint.",
                source->name, source->file->path);
}

static gboolean copy_piece(const Pass *pass, const Piece *piece, GError **error)
{
    /* Other tensors, such as masks, may be infinite on purpose. */
    const char *name = pass->item->source->name;
    gboolean is_weight = pass->is_float && (g_str_has_suffix(name, ".weight") || g_str_has_suffix(name, ".bias"));
    return (!is_weight || measure_piece(pass, piece, error)) &&
           write_slot(pass, SLOT_WEIGHT, piece->offset, piece->bytes, piece->size, error);
}

static guint64 code_row_size(const Pass *pass)
{
    return pass->item->slots[SLOT_WEIGHT].shape[1];
}

static guint64 scratch_size(const Pass *pass)
{
    return round_up(2 * pass->layer.columns * (gint64)sizeof(float), CACHE_LINE);
}

static gboolean quantize_piece(const Pass *pass, const Piece *piece, GError **error)
{
    Band band = pass->layer;
    gint64 row_size = band.columns * value_size(pass);
    band.values = piece->bytes;
    band.first_row = (gint64)piece->offset / row_size;
    band.rows = (gint64)piece->size / row_size;
    band.codes = piece->bytes + pass->piece_size;
    band.scratch = (float *)(piece->bytes + pass->worker_size - scratch_size(pass));
    if (!quantize_band(pass->stream->isa, &band, &piece->result->loss))
        return measure_piece(pass, piece, error) &&
               fail(error, NVFP4_ERROR_BAD_MODEL,
                    "Layer %.200s overflows %s when it is rotated. Keep it as it is with --exclude.", pass->item->layer,
                    pass->item->source->dtype);
    return write_slot(pass, SLOT_WEIGHT, band.first_row * code_row_size(pass), band.codes,
                      band.rows * code_row_size(pass), error);
}

static gboolean fail_memory(const Item *item, GError **error)
{
    return fail(error, NVFP4_ERROR_OUT_OF_MEMORY,
                "There is no memory to convert %.200s. Close other programs, or use fewer --threads.",
                item->source->name);
}

static void report_layer(const Pass *pass)
{
    Loss loss = {0};
    for (gint64 i = 0; i < pass->pieces; i++) {
        loss.signal += pass->results[i].loss.signal;
        loss.noise += pass->results[i].loss.noise;
    }
    const Nvfp4ConvertOptions *options = pass->stream->options;
    Nvfp4ConvertedLayer layer = {pass->network->component, pass->item->layer, pass->layer.rows, pass->layer.columns,
                                 loss.signal > 0 ? sqrt(loss.noise / loss.signal) : 0};
    if (options->layer)
        options->layer(&layer, options->layer_data);
}

static gboolean quantize_layer(Pass *pass, GError **error)
{
    const OutputSlot *slots = pass->item->slots;
    if (slots[SLOT_GLOBAL_SCALE].name) {
        if (!run_pass(pass, measure_piece, error))
            return FALSE;
        float largest = 0;
        for (gint64 i = 0; i < pass->pieces; i++)
            largest = MAX(largest, pass->results[i].largest);
        pass->layer.global_scale = quantize_global_scale(pass->layer.recipe, pass->layer.encoding, largest);
    }
    guint64 filled = pass->layer.rows * code_row_size(pass), padding = slots[SLOT_WEIGHT].size - filled;
    g_autofree void *scales = g_try_malloc0(slots[SLOT_SCALES].size), *zeros = g_try_malloc0(padding + 1);
    if (!scales || !zeros)
        return fail_memory(pass->item, error);
    pass->layer.scales = scales;
    if (!run_pass(pass, quantize_piece, error) || !write_slot(pass, SLOT_WEIGHT, filled, zeros, padding, error))
        return FALSE;
    /* A slot that the recipe lacks has no bytes. */
    const void *contents[SLOT_COUNT] = {NULL, scales, &pass->layer.global_scale, pass->network->declaration};
    for (int index = SLOT_SCALES; index < SLOT_COUNT; index++)
        if (!write_slot(pass, index, 0, contents[index], slots[index].size, error))
            return FALSE;
    report_layer(pass);
    return TRUE;
}

static void cut_into_pieces(Pass *pass)
{
    const StoredTensor *source = pass->item->source;
    pass->is_float = plain_encoding(source, &pass->layer.encoding);
    pass->piece_size = pass->worker_size = PIECE_BYTES;
    if (pass->item->quantize) {
        pass->layer.recipe = convert_recipe(pass->stream->options);
        pass->layer.rows = source->shape[0];
        pass->layer.columns = source->shape[1];
        gint64 row_size = pass->layer.columns * value_size(pass), rows = divide_up(PIECE_BYTES, row_size);
        pass->piece_size = rows * row_size;
        pass->worker_size = round_up(rows * (row_size + (gint64)code_row_size(pass)), CACHE_LINE) + scratch_size(pass);
    }
    pass->pieces = divide_up((gint64)source->size, (gint64)pass->piece_size);
}

static gboolean stream_item(Stream *stream, const Network *network, const Item *item, const OutputFile *file,
                            GError **error)
{
    Pass pass = {.stream = stream, .network = network, .item = item, .file = file};
    cut_into_pieces(&pass);
    if (!pass.pieces)
        return TRUE;
    g_autofree guint8 *memory = aligned_alloc(CACHE_LINE, MIN(stream->threads, pass.pieces) * pass.worker_size);
    g_autofree PieceResult *results = g_try_new0(PieceResult, pass.pieces);
    if (!memory || !results)
        return fail_memory(item, error);
    pass.memory = memory;
    pass.results = results;
    if (!(item->quantize ? quantize_layer(&pass, error) : run_pass(&pass, copy_piece, error)) ||
        !stored_unchanged(item->source, error))
        return FALSE;
    const OutputSlot *weight = &item->slots[SLOT_WEIGHT];
    if (weight->size >= PIECE_BYTES)
        output_file_hand_over(file, network->header->len + weight->offset, weight->size);
    stream_advance(stream, item->source->size);
    return TRUE;
}

gboolean stream_network(Stream *stream, const Network *network, const OutputFile *file, GError **error)
{
    for (guint i = 0; i < network->items->len; i++)
        if (!stream_item(stream, network, &g_array_index(network->items, Item, i), file, error))
            return FALSE;
    return output_file_write(file, network->header->str, network->header->len, 0, error);
}

gboolean stream_copy(Stream *stream, const char *path, guint64 size, const OutputFile *file, GError **error)
{
    struct stat status;
    int descriptor = file_open(path, &status, error);
    if (descriptor < 0)
        return FALSE;
    g_autofree void *buffer = g_malloc(MIN(size, COPY_BYTES));
    gboolean copied = (guint64)status.st_size == size ||
                      fail(error, NVFP4_ERROR_BAD_MODEL, "%s has changed during the conversion. Convert again.", path);
    for (guint64 offset = 0; copied && offset < size; offset += COPY_BYTES) {
        gsize count = MIN(size - offset, COPY_BYTES);
        copied = !g_cancellable_set_error_if_cancelled(stream->cancellable, error) &&
                 file_read(descriptor, path, buffer, count, offset, error) &&
                 output_file_write(file, buffer, count, offset, error);
        output_file_hand_over(file, offset, count);
        stream_advance(stream, count);
    }
    close(descriptor);
    return copied;
}
