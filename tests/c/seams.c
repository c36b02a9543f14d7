#include "seams.h"

struct script script;
