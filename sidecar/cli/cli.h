/* The command line. */
#pragma once

/* Runs the command that the arguments name, and returns the exit status. */
int cli_run(int argc, char **argv);
