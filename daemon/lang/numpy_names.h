/* NumPy's names that the language lacks. They are no typos, so a near name would mislead. */
#ifndef KILN_LANG_NUMPY_NAMES_H
#define KILN_LANG_NUMPY_NAMES_H

#include "daemon/lang/diagnostic.h"

/* Whether the unknown name is one. If so, the suggestion's text now says that, so offer no more. */
bool suggestion_explain_numpy(struct suggestion *suggestion);

#endif
