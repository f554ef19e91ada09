#include "guard/prompt.h"

#include "guard/blocklist.h"
#include "guard/judge.h"
#include "internal/size_text.h"
#include "runtime/budget.h"
#include "runtime/error.h"
#include "text/language.h"

struct PromptGuard {
    Blocklist *blocklist; /* or NULL */
    LanguageModel *model;
    Tokenizer *tokenizer;
    const Judge *judge;
};

PromptGuard *prompt_guard_open(FileCache *files, const char *lists_folder, const char *model_folder,
                               GCancellable *cancellable, GError **error)
{
    g_autoptr(PromptGuard) guard = g_new0(PromptGuard, 1);
    g_autofree char *lists = lists_folder ? g_build_filename(lists_folder, "blocklist", NULL) : NULL;
    gboolean opened = (!lists || (guard->blocklist = blocklist_open(lists, error))) &&
                      (guard->model = language_open(files, model_folder, (LanguageUse){.head = TRUE}, error)) &&
                      (guard->tokenizer = tokenizer_load(model_folder, cancellable, error)) &&
                      (guard->judge = judge_identify(guard->tokenizer, model_folder, error));
    return opened ? g_steal_pointer(&guard) : NULL;
}

void prompt_guard_free(PromptGuard *guard)
{
    g_clear_pointer(&guard->blocklist, blocklist_free);
    g_clear_pointer(&guard->model, language_free);
    g_clear_pointer(&guard->tokenizer, tokenizer_free);
    g_free(guard);
}

static gboolean check_lists(const Blocklist *blocklist, const char *prompt, char **reason, GCancellable *cancellable,
                            GError **error)
{
    const char *entry;
    if (!blocklist_find(blocklist, prompt, &entry, cancellable, error))
        return FALSE;
    if (entry)
        *reason = g_strdup_printf("It matches \"%s\" in the guard's word lists.", entry);
    else if (!*prompt)
        *reason = g_strdup("It is empty, which the guard's word lists do not allow.");
    return TRUE;
}

typedef struct {
    const PromptGuard *guard;
    const GArray *question;
    GString *reply;
} Hearing;

static gboolean hear_token(gint32 id, void *data)
{
    const Hearing *hearing = data;
    return judge_listen(hearing->guard->judge, hearing->guard->tokenizer, id, hearing->reply);
}

static void hear_reply(Exec *exec, void *data)
{
    const Hearing *hearing = data;
    exec_phase(exec, NVFP4_PHASE_ENCODE, 1);
    language_reply(exec, hearing->guard->model, hearing->question, JUDGE_MAX_REPLY, hear_token, data);
}

static gboolean check_room(const Plan *plan, guint64 limit, GError **error)
{
    g_autofree char *needed = memory_size_text(usage_peak(&plan->usage));
    g_autofree char *allowed = memory_size_text(limit);
    return usage_peak(&plan->usage) <= limit ||
           fail(error, NVFP4_ERROR_OUT_OF_MEMORY,
                "The prompt guard needs %s for this prompt, and has %s. Shorten the prompt, or allow more memory.",
                needed, allowed);
}

gboolean prompt_guard_check(PromptGuard *guard, Device *device, const Nvfp4Request *request, guint64 memory_limit,
                            const char *prompt, char **reason, GCancellable *cancellable, GError **error)
{
    *reason = NULL;
    if (guard->blocklist && !check_lists(guard->blocklist, prompt, reason, cancellable, error))
        return FALSE;
    if (*reason)
        return TRUE;
    g_autoptr(GArray) question = judge_ask(guard->judge, guard->tokenizer, prompt, error);
    g_autoptr(GString) reply = g_string_new(NULL);
    const Run run = {device, request, hear_reply, &(Hearing){guard, question, reply}};
    Plan plan;
    Usage measured;
    /* A cancel may leave an operation unfinished, and the reply wrong. */
    return question && run_plan(&run, room_to_plan(device, memory_limit), &plan, cancellable, error) &&
           check_room(&plan, memory_limit, error) && run_execute(&run, &plan, &measured, cancellable, error) &&
           !g_cancellable_set_error_if_cancelled(cancellable, error) &&
           judge_conclude(guard->judge, reply->str, reason, error);
}
