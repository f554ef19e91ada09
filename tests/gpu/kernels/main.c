/* Runs the shipped CUDA kernels on the emulator, against the reference. */
#include "tests.h"

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_emulator_tests();
    add_row_tests();
    add_linear_tests();
    add_conv_tests();
    add_attention_tests();
    add_huge_tests();
    return g_test_run();
}
