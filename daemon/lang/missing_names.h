/* Other libraries' names that the language lacks. They are no typos, so a guess would mislead. */
#ifndef KILN_LANG_MISSING_NAMES_H
#define KILN_LANG_MISSING_NAMES_H

#include "daemon/lang/diagnostic.h"

/* Whether the unknown name is one. If so, the suggestion's text now says that, so offer no more. */
bool suggestion_explain_missing(struct suggestion *suggestion);
bool suggestion_explain_missing_attribute(struct suggestion *suggestion);

#endif
