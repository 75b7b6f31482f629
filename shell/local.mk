# Where bash-completion looks, under both /usr and /usr/local.
completiondir = $(datadir)/bash-completion/completions

nodist_completion_DATA = shell/kiln shell/kilnd
nodist_man_MANS = shell/kiln.1 shell/kilnd.8
EXTRA_DIST += shell/completion.bash shell/kiln.1.in shell/kilnd.8.in shell/make-page
CLEANFILES += $(nodist_completion_DATA) $(nodist_man_MANS)

# It is loaded by the name of the command.
$(nodist_completion_DATA): shell/completion.bash
	$(AM_V_GEN)$(MKDIR_P) shell && cat $(srcdir)/shell/completion.bash > $@

make_page = $(AM_V_GEN)$(MKDIR_P) shell && \
	$(srcdir)/shell/make-page bin/$(basename $(@F)) $(srcdir)/$@.in > $@.new && mv $@.new $@
shell/kiln.1: shell/kiln.1.in shell/make-page bin/kiln
	$(make_page)
shell/kilnd.8: shell/kilnd.8.in shell/make-page bin/kilnd
	$(make_page)
