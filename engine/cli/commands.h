/* Each command takes its own arguments, after its name in argv[0], and returns the exit status. */
#pragma once

int command_check(int argc, char **argv);
int command_convert(int argc, char **argv);
int command_fetch(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_models(int argc, char **argv);
