#include "sidecar/cli/cli.h"
#include "sidecar/cli/process.h"

int main(int argc, char **argv)
{
    process_prepare();
    process_exit(cli_run(argc, argv));
}
