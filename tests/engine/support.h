/* What the engine's tests share: whole clips through the public API, and scratch copies of the fixture models. */
#pragma once

#include <json-glib/json-glib.h>
#include <nvfp4/nvfp4.h>

#define COSMOS3 FIXTURES "/cosmos3"

/* For work that is done on the host alone. */
#define HOST_EXEC (&(Exec){.device = &(Device){.state = DEVICE_WORKING}})

/* $NVFP4_TEST_DEVICE, or the CPU. */
const char *test_device(void);
gboolean on_cpu(void);

/* Under AddressSanitizer, kernels are tens of times slower, so the largest cases are left to the plain build. */
gboolean test_sanitized(void);

/* A request that takes milliseconds: 48 x 32, 5 frames, 2 steps. */
Nvfp4Request *small_request(void);
/* Sets the memory limit that leaves this many bytes for a plan on the test's device. */
void leave_room(Nvfp4Request *request, guint64 bytes);
/* Over encoding, denoising and decoding. */
guint64 largest_planned(const Nvfp4Job *job);
/* Makes the request append RGB frames to `frames`. */
void collect_frames(Nvfp4Request *request, GByteArray *frames);
/* The RGB frames, from a context of its own. */
GBytes *generate(const char *model, Nvfp4Request *request, GError **error);
GBytes *generate_ok(const char *model, Nvfp4Request *request);
void assert_matches_glob(const char *text, const char *pattern);
/* The job must fail with that code before any frame, and with a message that matches the glob pattern. */
void assert_refused(const char *model, Nvfp4Request *request, Nvfp4Error code, const char *pattern);

/* As zlib's, with which the fixtures' scripts seed a tensor from its name. */
guint32 crc32_of(const char *text);

/* An empty folder, under a name with spaces and accents. It goes when the test ends. */
const char *scratch_folder(void);
/* A writable copy of a fixture model, under a name with spaces and accents. It goes when the test ends. */
char *copy_model(const char *name);
/* Frees the path too. */
void remove_tree(gpointer folder);
GBytes *read_in(const char *folder, const char *file);
void write_in(const char *folder, const char *file, const void *bytes, gssize size);
void remove_in(const char *folder, const char *file);
/* Sets a key of a JSON file to a value written in JSON. */
void edit_json(const char *folder, const char *file, const char *key, const char *value);

/* A safetensors file, for editing. */
typedef struct {
    JsonObject *header;
    GByteArray *data;
} Safetensors;

Safetensors safetensors_open(const char *folder, const char *file);
guint8 *safetensors_tensor(const Safetensors *file, const char *name, gsize *size);
/* Puts the data at an odd offset, which the format allows. Frees `contents`. */
void safetensors_save(Safetensors *contents, const char *folder, const char *file);
void safetensors_close(Safetensors *file);
