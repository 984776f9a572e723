/* measure.c makes distinct builds of it, by overwriting this mark and the build id. */
const char mark[] = "growthmk";

int entry(int (*call)(void))
{
    return call() + 1;
}
