/* The function, for a shared object. */
#include "untabled.h"
