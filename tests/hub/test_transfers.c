/* Servers and networks that misbehave. */
#include "client.h"

#define STORAGE_GET "storage GET *"

static void assert_nothing_finished(void)
{
    g_assert_false(g_file_test(in_home(REPO_FOLDER "/blobs/%s", weights_hash()), G_FILE_TEST_EXISTS));
    g_assert_false(g_file_test(in_home(SNAPSHOT "/model.safetensors"), G_FILE_TEST_IS_SYMLINK));
    g_assert_false(g_file_test(in_home(REPO_FOLDER "/refs/main"), G_FILE_TEST_EXISTS));
}

static void test_token_stays_at_the_endpoint(void)
{
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpuint(server_count("storage GET *sig=" SIGNATURE " range= token="), ==, 1);
    g_assert_cmpuint(server_count("storage *"), ==, 1);
    g_assert_cmpuint(server_count("hub * token=" TOKEN), ==, server_count("hub *"));
}

static void test_renamed_repository(void)
{
    server_fault("hub * /org/repo/resolve/*", ALWAYS,
                 (Fault){.reply = "307 Moved\r\nLocation: /org/new/resolve/" COMMIT "/model.safetensors"});
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpuint(server_count("hub * /org/new/* token=" TOKEN), ==, 2);
}

static void test_bad_redirects(void)
{
    put_file(in_home("private"), "text", -1);
    g_autofree char *uri = g_filename_to_uri(in_home("private"), NULL, NULL);
    g_autofree char *to_file = g_strconcat("302 Found\r\nLocation: ", uri, NULL);
    server_fault(STORAGE_GET, 1, (Fault){.reply = to_file});
    fetch_fails(WEIGHTS, NVFP4_ERROR_NOT_FOUND, "*address that is not http*");
    server_fault(STORAGE_GET, ALWAYS, (Fault){.reply = "302 Found\r\nLocation: /again?sig=" SIGNATURE});
    fetch_fails(WEIGHTS, NVFP4_ERROR_NOT_FOUND, "*model.safetensors*redirects*");
    assert_nothing_finished();
}

static void test_paging(void)
{
    const char *names[] = {"a", "b b", "c/é#?%.txt", "d", "e", "f", "g/h/i", "j"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        server_add_text(names[i], names[i]);
    g_assert_cmpstr(files_in(fetch_ok(REPO)), ==, "a b b c/é#?%.txt config.json d e f g/h/i j model.safetensors");
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        g_assert_cmpstr(text_of(in_home(SNAPSHOT "/%s", names[i])), ==, names[i]);
    g_assert_cmpuint(server_count("hub GET */tree/*"), ==, 3);
}

static void test_next_page_elsewhere(void)
{
    g_autofree char *reply =
        g_strdup_printf("200 OK\r\nLink: </first>; rel=\"prev\", <%s/tree/>; rel=\"next\"", server_storage_url());
    server_fault("hub GET */tree/*", 1, (Fault){.reply = reply, .body = "[]"});
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpuint(server_count("storage GET /tree/ range= token="), ==, 1);
}

static void test_dropped_connections(void)
{
    /* More drops than retries, since each brings new bytes. */
    server_fault(STORAGE_GET, 4, (Fault){.cut = 100000});
    server_fault(STORAGE_GET, 4, (Fault){.cut = 100000, .no_length = TRUE});
    server_fault("hub GET */tree/*", 2, (Fault){.cut = 10});
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpuint(server_count(STORAGE_GET), ==, 9);
    g_assert_cmpuint(server_count("storage GET * range=800000 *"), ==, 1);
}

static void test_ignored_range(void)
{
    server_fault(STORAGE_GET, 1, (Fault){.cut = 300001});
    server_fault(STORAGE_GET, 1, (Fault){.ignore_range = TRUE});
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpuint(server_count(STORAGE_GET), ==, 2);
}

static void test_no_headway(void)
{
    server_fault(STORAGE_GET, ALWAYS, (Fault){.cut = 1000, .ignore_range = TRUE});
    fetch_fails(WEIGHTS, NVFP4_ERROR_NOT_FOUND, "Cannot get model.safetensors of org/repo.*connection*try again*");
    g_assert_cmpuint(server_count(STORAGE_GET), ==, 6);
    assert_nothing_finished();

    server_release();
    server_forget_requests();
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpuint(server_count("storage GET * range=1000 *"), ==, 1);
}

static void test_wrong_bytes(void)
{
    server_fault(STORAGE_GET, 1, (Fault){.reply = "206 Partial\r\nContent-Range: bytes 5-8/1000000", .body = "late"});
    fetch_fails(WEIGHTS, NVFP4_ERROR_BAD_MODEL, "*wrong part*");
    server_fault("hub GET */config.json *", 1, (Fault){.reply = "200 OK", .body = "<html>Sign in to the Wi-Fi</html>"});
    fetch_fails(REPO "/config.json", NVFP4_ERROR_BAD_MODEL, "*config.json*more bytes*");
    assert_nothing_finished();
}

static void test_wrong_hashes(void)
{
    server_fault(STORAGE_GET, 1, (Fault){.corrupt = TRUE});
    server_fault("hub GET */config.json *", 1, (Fault){.corrupt = TRUE});
    fetch_fails(WEIGHTS, NVFP4_ERROR_BAD_MODEL, "model.safetensors of org/repo arrived damaged*");
    fetch_fails(REPO "/config.json", NVFP4_ERROR_BAD_MODEL, "config.json of org/repo arrived damaged*");
    g_assert_cmpstr(files_in(in_home(REPO_FOLDER "/blobs")), ==, "");
    assert_nothing_finished();
    assert_is_weights(fetch_ok(WEIGHTS));
}

static void test_etag_that_is_no_hash(void)
{
    server_fault("hub HEAD *", 1, (Fault){.reply = "200 OK\r\nETag: \"../../outside\""});
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpstr(files_in(in_home(REPO_FOLDER "/blobs")), ==, weights_hash());
}

static void test_refusals(void)
{
    static const struct {
        const char *request, *reply, *message;
    } cases[] = {
        {"hub *", "401 No\r\nX-Error-Message: Invalid credentials " TOKEN, "*is private*token is valid*credentials*"},
        {"hub *", "404 No\r\nX-Error-Code: RepoNotFound", "*main of org/repo*does not exist*HTTP 404*"},
        {"hub *", "404 No\r\nX-Error-Code: RevisionNotFound", "*no such revision*"},
        {"hub HEAD *", "404 No\r\nX-Error-Code: EntryNotFound", "*model.safetensors*no such file*"},
        {"hub HEAD *", "403 No", "*denied*permissions*"},
        {"hub HEAD */config.json *", "403 No\r\nX-Error-Code: GatedRepo",
         "*gated*terms at http://127.0.0.1:*/org/repo,*"},
        {"hub *", "429 No\r\nRetry-After: 86400", "*too many requests*later*"},
        {STORAGE_GET, "403 No\r\nX-Error-Message: /file?sig=" SIGNATURE " expired", "*storage refused*@main*expired*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_cmpuint(server_count(STORAGE_GET), ==, 0);
        server_fault(cases[i].request, 1, (Fault){.reply = cases[i].reply, .body = "An explanation"});
        fetch_fails(REPO, NVFP4_ERROR_NOT_FOUND, cases[i].message);
        assert_nothing_finished();
    }
    g_unsetenv("HF_TOKEN");
    server_fault("hub HEAD *", 1, (Fault){.reply = "401 No\r\nX-Error-Code: GatedRepo"});
    fetch_fails(REPO, NVFP4_ERROR_NOT_FOUND, "*gated*/org/repo, and set HF_TOKEN*");
}

static void test_server_text_is_tamed(void)
{
    g_autofree char *filler = g_strnfill(50000, 'x');
    g_autofree char *reply = g_strconcat("403 No\r\nX-Error-Message: 100%s \xff\033[2J", filler, NULL);
    server_fault("hub *", 1, (Fault){.reply = reply});
    const char *message = fetch_fails(REPO, NVFP4_ERROR_NOT_FOUND, "*100%s \uFFFD[2Jxxx*");
    g_assert_cmpuint(strlen(message), <, 600);
}

static void test_busy_server(void)
{
    server_fault("hub GET */revision/*", 5, (Fault){.reply = "429 Busy"});
    server_fault("hub HEAD *", 2, (Fault){.reply = "503 Busy"});
    server_fault(STORAGE_GET, 2, (Fault){.reply = "500 Oops", .body = "Not the file"});
    assert_is_weights(fetch_ok(WEIGHTS));

    server_fault("hub GET *", 6, (Fault){.reply = "502 Busy"});
    fetch_fails("hf://org/other", NVFP4_ERROR_NOT_FOUND, "*again later*HTTP 502*");
}

static void test_waits_as_asked(void)
{
    server_fault("hub GET */revision/*", 1, (Fault){.reply = "429 Busy\r\nRateLimit: \"api\";r=0;t=0"});
    server_fault("hub HEAD *", 1, (Fault){.reply = "429 Busy\r\nRetry-After: 1"});
    gint64 start = g_get_monotonic_time();
    fetch_ok(WEIGHTS);
    g_assert_cmpint(g_get_monotonic_time() - start, >=, 2 * G_TIME_SPAN_SECOND);
}

static void test_silent_server(void)
{
    g_setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1", TRUE);
    server_fault(STORAGE_GET, 1, (Fault){.cut = 5000, .stall = TRUE});
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpuint(server_count(STORAGE_GET), >=, 2);
}

static void test_bad_listings(void)
{
    const char *paths[] = {"../outside", "a/../../../outside", "/outside", "a//b", "./a", "", "a\\u001b[2J"};
    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++) {
        server_add_text(paths[i], "text");
        fetch_fails(REPO, NVFP4_ERROR_BAD_MODEL, "org/repo lists *not safe*");
        server_remove(paths[i]);
    }
    server_fault("hub GET */tree/*", 1,
                 (Fault){.reply = "200 OK", .body = "[{\"type\":\"file\",\"path\":\"a\",\"size\":-1}]"});
    fetch_fails(REPO, NVFP4_ERROR_BAD_MODEL, "*not safe*");
    server_fault("hub GET */tree/*", 1, (Fault){.reply = "200 OK", .body = "<html>"});
    fetch_fails(REPO, NVFP4_ERROR_BAD_MODEL, "*not a list of files*");
    g_autofree char *endless = g_strnfill(17 << 20, ' ');
    server_fault("hub GET */tree/*", 1, (Fault){.reply = "200 OK", .body = endless});
    fetch_fails(REPO, NVFP4_ERROR_BAD_MODEL, "*reply of over*");
    server_set_commit("../../../../../../../../../../../outside");
    fetch_fails(REPO, NVFP4_ERROR_BAD_MODEL, "*names no commit*");
    g_assert_cmpstr(files_in(in_home("/")), ==, "");
}

static void test_endpoints(void)
{
    g_setenv("HF_ENDPOINT", "hub.invalid", TRUE);
    fetch_fails(REPO, NVFP4_ERROR_BAD_SETTING, "*HF_ENDPOINT is not*");
    g_setenv("HF_ENDPOINT", "http://user:s3cr3t@hub.invalid", TRUE);
    fetch_fails(REPO, NVFP4_ERROR_NOT_FOUND, "*connection to http://hub.invalid:80 failed*Check the network*");

    g_setenv("HF_ENDPOINT", "http://hub.invalid/mirror//", TRUE);
    g_setenv("HTTP_PROXY", server_url(), TRUE);
    fetch_ok(REPO "/config.json");
    g_assert_cmpuint(server_count("hub GET http://hub.invalid/mirror/org/repo/resolve/*"), ==, 1);
    g_setenv("NO_PROXY", ".invalid", TRUE);
    fetch_fails(WEIGHTS, NVFP4_ERROR_NOT_FOUND, "*connection to http://hub.invalid:80 failed*");
}

static void test_proxy_refuses(void)
{
    g_setenv("HF_ENDPOINT", "https://hub.invalid", TRUE);
    g_setenv("HTTPS_PROXY", server_url(), TRUE);
    server_fault("hub CONNECT *", ALWAYS, (Fault){.reply = "407 Who are you"});
    fetch_fails(WEIGHTS, NVFP4_ERROR_NOT_FOUND, "*proxy refuses*https://hub.invalid:443 (HTTP 407)*");
    g_assert_cmpuint(server_count("hub CONNECT hub.invalid:443 range= token="), ==, 1);
}

static void assert_token_sent(const char *token)
{
    g_autofree char *pattern = g_strconcat("hub GET */revision/* token=", token, NULL);
    server_forget_requests();
    fetch_ok(REPO "/config.json");
    g_assert_cmpuint(server_count(pattern), ==, 1);
}

static void test_tokens(void)
{
    put_file(in_home("token"), "\xef\xbb\xbf from-file \r\n", -1);
    g_setenv("HUGGING_FACE_HUB_TOKEN", "old", TRUE);
    g_setenv("HF_TOKEN", " new\n", TRUE);
    assert_token_sent("new");
    g_setenv("HF_TOKEN", "", TRUE);
    assert_token_sent("old");
    g_unsetenv("HUGGING_FACE_HUB_TOKEN");
    assert_token_sent("from-file");
    put_file(in_home("other"), "other", -1);
    g_setenv("HF_TOKEN_PATH", "${HF_HOME}/other", TRUE);
    assert_token_sent("other");

    g_setenv("HF_TOKEN", TOKEN "\r\nX-Injected: 1", TRUE);
    fetch_fails(WEIGHTS, NVFP4_ERROR_BAD_SETTING, "*token in HF_TOKEN*line break*");
    g_setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes", TRUE);
    assert_token_sent("");
}

static void test_cancel_and_resume(void)
{
    Fetcher fetcher = {.name = WEIGHTS};
    server_fault(STORAGE_GET, 1, (Fault){.cut = 400000, .stall = TRUE});
    fetcher_start(&fetcher);
    wait_for_partial(400000);
    fetcher_cancel(&fetcher);
    assert_nothing_finished();
    assert_is_weights(fetch_ok(WEIGHTS));
    g_assert_cmpuint(server_count("storage GET * range=400000 *"), ==, 1);
}

static void test_cancel_between_retries(void)
{
    Fetcher fetcher = {.name = WEIGHTS};
    server_fault("hub *", ALWAYS, (Fault){.reply = "429 Busy\r\nRetry-After: 300"});
    fetcher_start(&fetcher);
    server_wait_for("hub *", 1);
    g_usleep(100 * G_TIME_SPAN_MILLISECOND);
    fetcher_cancel(&fetcher);
    g_assert_cmpuint(server_count("*"), ==, 1);
}

static void test_cancel_during_dns(void)
{
    Fetcher fetcher = {.name = WEIGHTS};
    g_setenv("HF_ENDPOINT", "http://" SLOW_HOST, TRUE);
    fetcher_start(&fetcher);
    wait_for_slow_query();
    fetcher_cancel(&fetcher);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    server_start();
    add_test("/cancel/dns", test_cancel_during_dns);
    add_test("/cancel/retries", test_cancel_between_retries);
    add_test("/cancel/resume", test_cancel_and_resume);
    add_test("/token/endpoint-only", test_token_stays_at_the_endpoint);
    add_test("/token/sources", test_tokens);
    add_test("/redirect/renamed", test_renamed_repository);
    add_test("/redirect/bad", test_bad_redirects);
    add_test("/listing/paging", test_paging);
    add_test("/listing/elsewhere", test_next_page_elsewhere);
    add_test("/listing/bad", test_bad_listings);
    add_test("/file/dropped", test_dropped_connections);
    add_test("/file/ignored-range", test_ignored_range);
    add_test("/file/no-headway", test_no_headway);
    add_test("/file/wrong-bytes", test_wrong_bytes);
    add_test("/file/wrong-hashes", test_wrong_hashes);
    add_test("/file/odd-etag", test_etag_that_is_no_hash);
    add_test("/server/refusals", test_refusals);
    add_test("/server/text", test_server_text_is_tamed);
    add_test("/server/busy", test_busy_server);
    add_test("/server/waits", test_waits_as_asked);
    add_test("/server/silent", test_silent_server);
    add_test("/server/endpoints", test_endpoints);
    add_test("/server/proxy-refuses", test_proxy_refuses);
    return g_test_run();
}
