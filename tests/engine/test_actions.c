/* Cosmos3's actions, as a caller sees them. */
#include "clips.h"

static Nvfp4Request *action_request(const char *folder, const char *contents, const char *options)
{
    write_in(folder, "moves.json", contents, -1);
    g_autofree char *all = g_strdup_printf("actions=%s/moves.json,action-tier=256,%s", folder, options);
    Nvfp4Request *request = tiny_request(0, all);
    add_source(request, NVFP4_ROLE_INIT, new_source(-1, 0));
    return request;
}

static void test_refused_actions(void)
{
    g_autofree char *folder = copy_model("robot");
    static const char *const malformed[] = {"", "[]", "{}", "1, 2", "[[1, 2]", "[[1, 2]], \"more\": 1"};
    for (gsize i = 0; i < G_N_ELEMENTS(malformed); i++)
        assert_bad_setting(ROBOT, action_request(folder, malformed[i], "action-domain=pusht"),
                           "*moves.json must be a JSON list*2 numbers*");
    static const char *const wrong[] = {"[[1, 2], [1]]", "[[1, 2], 3]", "[[1, 2], [1, \"2\"]]", "[[1, 2], [1e30, 2]]"};
    for (gsize i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_bad_setting(ROBOT, action_request(folder, wrong[i], "action-domain=pusht"), "*action 2 of 2*2 numbers*");
    assert_bad_setting(ROBOT, action_request(folder, "[[1, 2]]", ""), "*needs action-domain*av, camera_pose*");
    assert_bad_setting(ROBOT, action_request(folder, "[[1, 2]]", "action-domain=umi"), "*5 domains*number 6*");
    assert_bad_setting(NANO, action_request(folder, "[[1, 2]]", "action-domain=pusht"), "*takes no actions*");
    assert_bad_setting(ROBOT, request_for(5, "action-domain=pusht"), "*need actions=FILE*");

    Nvfp4Request *request = action_request(folder, "[[1, 2]]", "action-domain=pusht");
    nvfp4_request_set_size(request, 272, 256);
    assert_bad_setting(ROBOT, request, "*tier 256*up to 256x256*272x256*");
    add_control(request, "edge", new_source(1, 0));
    assert_bad_setting(ROBOT, request, "Actions cannot be used with a control*");
    g_autofree char *options = g_strdup_printf("actions=%s/moves.json,action-domain=pusht", folder);
    assert_bad_setting(ROBOT, request_for(5, options), "Actions start from one picture*");

    g_autofree char *headless = copy_model("nano");
    edit_json(headless, "transformer/config.json", "action_gen", "true");
    edit_json(headless, "transformer/config.json", "action_dim", "64");
    assert_bad_setting(headless, action_request(folder, "[[1, 2]]", "action-domain=pusht"), "*actions*left out*");
}

/* Windows of 5 take actions 0-3 and 4-5. */
static void test_actions_by_windows(void)
{
    g_autofree char *folder = copy_model("robot");
    static const char *const files[] = {
        "[[1, 0], [1, 0], [1, 0], [1, 0], [1, 0], [1, 0]]",
        "\357\273\277[\r\n[1, 0], [1.0, 0], [1e0, 0],\r\n\r\n [1, 0], [-9, 9], [1, 0]]\r\n",
    };
    const Result *results[2];
    for (int i = 0; i < 2; i++) {
        results[i] = run_ok(ROBOT, action_request(folder, files[i], "action-domain=PushT,window=5"), FALSE);
        g_assert_cmpuint(results[i]->frames->len, ==, 7 * (gsize)TINY_FRAME);
        g_assert_cmpuint(results[i]->promised_frames, ==, 7);
        g_assert_cmpstr(results[i]->warnings->str, ==, "");
        assert_as_planned(results[i]);
    }
    g_assert_cmpmem(results[0]->frames->data, 5 * (gsize)TINY_FRAME, results[1]->frames->data, 5 * (gsize)TINY_FRAME);
    g_assert_false(same_frames(results[0], results[1]));

    Nvfp4Request *request = action_request(folder, files[0], "action-domain=pusht");
    nvfp4_request_set_frames(request, 2);
    assert_matches_glob(run_ok(ROBOT, request, FALSE)->warnings->str, "The 6 actions make 7 frames*left out*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/refused/actions", test_refused_actions);
    g_test_add_func("/windows/actions", test_actions_by_windows);
    return g_test_run();
}
