#include "models/cosmos25/actions.h"

#include <math.h>

#include "runtime/error.h"

enum { POSE = 6, ARM_ACTION = POSE + 1, MOTION_SCALE = 20 };

typedef struct {
    double position[3], rotation[3][3];
} Pose;

/* From x, y, z, roll, pitch and yaw, with the rotation Rz Ry Rx. Further numbers are not of the arm. */
static gboolean read_pose(Pose *pose, JsonNode *state)
{
    double v[POSE];
    for (int i = 0; i < POSE; i++)
        if (!action_value_read(&v[i], node_item(state, i)))
            return FALSE;
    double cx = cos(v[3]), sx = sin(v[3]), cy = cos(v[4]), sy = sin(v[4]), cz = cos(v[5]), sz = sin(v[5]);
    *pose = (Pose){{v[0], v[1], v[2]},
                   {{cz * cy, cz * sy * sx - sz * cx, cz * sy * cx + sz * sx},
                    {sz * cy, sz * sy * sx + cz * cx, sz * sy * cx - cz * sx},
                    {-sy, cy * sx, cy * cx}}};
    return TRUE;
}

/* The second pose in the first one's frame. */
static void write_motion(float out[POSE], const Pose *from, const Pose *to)
{
    double motion[POSE] = {0}, r[3][3] = {{0}};
    for (int i = 0; i < 3; i++)
        for (int k = 0; k < 3; k++) {
            motion[i] += from->rotation[k][i] * (to->position[k] - from->position[k]);
            for (int j = 0; j < 3; j++)
                r[i][j] += from->rotation[k][i] * to->rotation[k][j];
        }
    double level = hypot(r[0][0], r[1][0]);
    gboolean upright = level < 1e-6; /* roll and yaw are then one turn */
    motion[3] = upright ? atan2(-r[1][2], r[1][1]) : atan2(r[2][1], r[2][2]);
    motion[4] = atan2(-r[2][0], level);
    motion[5] = upright ? 0 : atan2(r[1][0], r[0][0]);
    for (int i = 0; i < POSE; i++)
        out[i] = (float)(motion[i] * MOTION_SCALE);
}

static gboolean read_states(Actions *actions, JsonObject *annotation, const char *path, GError **error)
{
    JsonNode *states = json_object_get_member(annotation, "state");
    JsonNode *grippers = json_object_get_member(annotation, "continuous_gripper_state");
    Pose from = {0}, to;
    for (int i = 0; i <= actions->count; i++, from = to) {
        double gripper;
        if (!read_pose(&to, node_item(states, i)) || !action_value_read(&gripper, node_item(grippers, i)))
            return REFUSE("In %s, item %d of \"state\" must be a list of 6 or more numbers, and that of "
                          "\"continuous_gripper_state\" a number, each within %d of zero.",
                          path, i + 1, MAX_ACTION_VALUE);
        if (i == 0)
            continue;
        float *action = actions->values + (gsize)(i - 1) * ARM_ACTION;
        write_motion(action, &from, &to);
        action[POSE] = (float)gripper;
    }
    return TRUE;
}

gboolean cosmos25_actions_read(Actions *actions, const char *path, int width, GError **error)
{
    g_autoptr(JsonNode) file = NULL;
    if (!actions_open_file(path, &file, error))
        return FALSE;
    JsonObject *annotation = node_is_object(file) && width == ARM_ACTION ? json_node_get_object(file) : NULL;
    int count = annotation ? (int)node_length(json_object_get_member(annotation, "state")) - 1 : (int)node_length(file);
    const char *other_form = width == ARM_ACTION ? ", or an object with two or more poses in \"state\"" : "";
    actions->width = width;
    return actions_allocate(actions, count, path, other_form, error) &&
           (annotation ? read_states(actions, annotation, path, error)
                       : actions_read_list(actions, file, path, "", error));
}

void cosmos25_actions_upload(Exec *exec, const Actions *actions, int first, Tensor out)
{
    float *values = exec_write(exec, out);
    if (!values)
        return;
    int64_t start = (int64_t)first * actions->width, end = (int64_t)actions->count * actions->width;
    for (int64_t i = 0; i < tensor_count(out); i++)
        values[i] = start + i < end ? actions->values[start + i] : 0;
    exec_write_done(exec, out);
}
