# make dist    static programs that run on any x86-64 Linux, as build/dist/jobd-VERSION.tar.gz

DIST := $(OUT)/dist/jobd-$(VERSION)
DIST_LIBRARIES := libc6-dev libevent-dev libjansson-dev libsqlite3-dev libcsv-dev libncurses-dev

# They come before the archives, and so take the place of the usual ones.
$(OUT)/dist/obj/%.o: %.c $(OUT)/obj/%.o
	@mkdir -p $(@D)
	$(COMPILE) -DJOBD_STATIC -DJOBD_WITHOUT_PAM -DJOBD_WITHOUT_SYSTEMD -c $< -o $@

$(DIST)/bin/jobd: $(OUT)/dist/obj/conf/features.o $(OUT)/dist/obj/daemon/os/systemd.o $(OUT)/lib/jobd.a
$(DIST)/bin/jobctl: $(OUT)/lib/jobctl.a
$(DIST)/libexec/jobd/jobd-runner: $(OUT)/lib/jobd-runner.a
$(DIST)/libexec/jobd/jobctl-top: $(OUT)/lib/jobctl-top.a
$(DIST)/libexec/jobd/jobctl-web: $(OUT)/lib/jobctl-web.a
DIST_PROGRAMS := $(addprefix $(DIST)/,bin/jobd bin/jobctl $(addprefix libexec/jobd/,jobd-runner jobctl-web $(call with,ncursesw,jobctl-top)))

# The linker warns of each function that could load a module, which conf/features.c prevents.
$(DIST_PROGRAMS):
	@mkdir -p $(@D)
	@$(LINK) -static -s $^ $(shell pkg-config --static --libs $(NEEDED_LIBRARIES) $(call with,ncursesw,ncursesw)) $(CSV_LINK) -pthread \
		-o $@ 2>$(OUT)/dist/$(@F).log || { cat $(OUT)/dist/$(@F).log >&2; false; }

.PHONY: dist
dist: $(DIST_PROGRAMS)
	@install -D -m644 -t $(DIST)/share/doc/jobd README.md LICENSE conf/jobd.conf
	@install -D -m644 -t $(DIST)/share/doc/jobd/docs docs/*.md
	@for library in $(DIST_LIBRARIES); do [ ! -e /usr/share/doc/$$library/copyright ] || \
		install -D -m644 /usr/share/doc/$$library/copyright $(DIST)/share/doc/jobd/licences/$${library%-dev}; done
	@tar -czf $(DIST).tar.gz --owner=0 --group=0 --mode=go=u,go-w -C $(OUT)/dist $(notdir $(DIST))
	@echo $(DIST).tar.gz
