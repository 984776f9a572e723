/* For LD_AUDIT. It changes how the loader lays out its records, and asks for nothing. */
unsigned la_version(unsigned version)
{
    return version;
}
