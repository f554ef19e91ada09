#include <locale.h>
#include <nvfp4/nvfp4.h>
#include <stdio.h>

#include "arguments.h"
#include "commands.h"

static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"check", "List this machine's devices, check their kernels, and time them", command_check},
    {"convert", "Quantize a model to 4 bits", command_convert},
    {"fetch", "Download a model, and print its path", command_fetch},
    {"inspect", "Describe a model or a file of weights, and plan its memory", command_inspect},
    {"models", "List the models that have names", command_models},
};

static void print_usage(FILE *out)
{
    fputs("Usage: nvfp4 COMMAND [OPTION...]\n       nvfp4 --version\n\nCommands (each has --help):\n", out);
    for (gsize i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    const char *word = argc > 1 ? argv[1] : "";
    for (gsize i = 0; i < G_N_ELEMENTS(commands); i++)
        if (g_str_equal(word, commands[i].name)) {
            g_autofree char *name = g_strconcat("nvfp4 ", word, NULL);
            g_set_prgname(name);
            return commands[i].run(argc - 1, argv + 1);
        }
    if (g_str_equal(word, "--version")) {
        printf("nvfp4 %s\n", nvfp4_version());
        return 0;
    }
    gboolean asked = g_str_equal(word, "--help") || g_str_equal(word, "-h");
    if (*word && !asked)
        fprintf(stderr, "\"%s\" is not a command.\n", word);
    print_usage(asked ? stdout : stderr);
    return asked ? 0 : EXIT_USAGE;
}
