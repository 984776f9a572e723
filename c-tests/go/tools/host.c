/* A C program that runs a scenario in a Go library. */
void Run(char *name);

int main(int argc, char **argv)
{
    Run(argv[argc - 1]);
    return 0;
}
