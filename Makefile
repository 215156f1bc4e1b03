# make          build into build/; installs nothing
# make demo     run real jobs through a private daemon
# make demo-cluster   the same through three nodes and a private PostgreSQL
# make test     run the tests; FLAVOUR=asan or FLAVOUR=tsan runs them under the sanitizers
# make test-upgrade   upgrade a daemon and a cluster of the last release, with jobs running
# make dist     static programs for any x86-64 Linux, in build/dist
# make install | uninstall | deb | test-package | test-vm
# make lint | format | bench | soak | fuzz | deps | clean

CFLAGS ?= -O2 -g
FLAVOUR ?= plain
PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 600

BUILD_PACKAGES := gcc libc6-dev pkg-config libevent-dev libjansson-dev libsqlite3-dev libsystemd-dev \
	libpam0g-dev libncurses-dev libcsv-dev libjs-chart.js libjs-ansi-up tzdata
CLUSTER_PACKAGES := libpq-dev
TEST_PACKAGES := $(CLUSTER_PACKAGES) postgresql check python3 python3-pytest python3-pytest-xdist python3-pytest-timeout socat util-linux procps libfaketime \
	systemd man-db zsh fish tmux prometheus chromium chromium-driver python3-selenium ansible-core keyutils libpam-modules parallel curl busybox-static tini
LINT_PACKAGES := clang-format clang-tidy shellcheck black flake8 mypy node-typescript
BENCH_PACKAGES := python3 $(CLUSTER_PACKAGES) postgresql task-spooler parallel time
FUZZ_PACKAGES := clang libclang-rt-dev
NEEDED_LIBRARIES := libevent_core libevent_extra libevent_pthreads jansson sqlite3
CHART_JS ?= /usr/share/javascript/chart.js/chart.min.js
ANSI_UP_JS ?= /usr/share/javascript/ansi_up/ansi_up.min.js

# The optional ones that were found. WITHOUT="pam ncursesw" leaves some out.
links = $(shell echo 'int main(void) { return 0; }' | $(CC) $(CPPFLAGS) $(LDFLAGS) -x c - $(1) -o /dev/null >/dev/null 2>&1 && echo yes)
FOUND := $(filter-out $(WITHOUT),$(foreach name,libsystemd ncursesw libpq,$(shell pkg-config --exists $(name) 2>/dev/null && echo $(name))) \
	$(if $(call links,-include security/pam_appl.h -lpam),pam) $(if $(call links,-include csv.h -lcsv),libcsv))
with = $(if $(filter $(1),$(FOUND)),$(2),$(3))
FEATURES := $(call with,libsystemd,,-DJOBD_WITHOUT_SYSTEMD) $(call with,pam,,-DJOBD_WITHOUT_PAM) \
	$(call with,libcsv,,-DJOBD_WITHOUT_CSV) -DCHART_JS='"$(CHART_JS)"' -DANSI_UP_JS='"$(ANSI_UP_JS)"'
CSV_LINK := $(call with,libcsv,-lcsv)
CAN_BE_STATIC := $(if $(call links,-static $(shell pkg-config --libs jansson 2>/dev/null) $(CSV_LINK)),-static)

# build/ holds the programs that users run. Each flavour of the tests has a folder below it, with crash points.
OUT ?= build
FLAGS_plain := -DJOBD_TEST_BUILD
FLAGS_asan := -DJOBD_TEST_BUILD -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS_tsan := -DJOBD_TEST_BUILD -O1 -fsanitize=thread
FLAGS_fuzz := -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FLAGS := $(FLAGS_$(notdir $(OUT)))
LANGUAGE := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I. $(shell pkg-config --cflags $(NEEDED_LIBRARIES) 2>/dev/null)
WARNINGS := -Wall -Wextra -Wconversion $(WERROR)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(FLAGS) -ffunction-sections -fdata-sections
LINK = $(CC) $(CFLAGS) $(FLAGS) -Wl,--gc-sections,--as-needed $(LDFLAGS)

objects = $(patsubst %.c,$(OUT)/obj/%.o,$(1))
CLUSTER := $(call with,libpq,$(OUT)/jobd-cluster)
COMMANDS := $(OUT)/jobd $(OUT)/jobctl $(CLUSTER)
HELPERS := $(OUT)/jobd-runner $(OUT)/jobctl-web $(call with,pam,$(OUT)/jobd-session) $(call with,ncursesw,$(OUT)/jobctl-top)
PROGRAMS := $(COMMANDS) $(HELPERS)
SHIMS := $(patsubst tests/tools/%_shim.c,$(OUT)/%-shim.so,$(wildcard tests/tools/*_shim.c))
DAEMON_LINK = $(shell pkg-config --libs $(NEEDED_LIBRARIES) $(call with,libsystemd,libsystemd)) -pthread

.PHONY: all always libraries deps demo demo-cluster test test-programs test-upgrade lint lint-deps format bench soak fuzz fuzz-targets clean
.SECONDARY:
all: $(PROGRAMS)
	@$(call with,libpq,true,echo "Left out: jobd-cluster. It needs libpq (on Debian libpq-dev).")
	@$(call with,libsystemd,true,echo "Left out: the systemd units and socket activation. They need libsystemd (libsystemd-dev).")
	@$(call with,pam,true,echo "Left out: PAM sessions. They need PAM (libpam0g-dev).")
	@$(call with,ncursesw,true,echo "Left out: jobctl top. It needs ncursesw (libncurses-dev).")
	@$(call with,libcsv,true,echo "Left out: jobctl batch --csv. It needs libcsv (libcsv-dev).")
	@test -e '$(CHART_JS)' || echo "Left out: the charts of jobctl web. They need Chart.js (libjs-chart.js); CHART_JS names its file."
	@test -e '$(ANSI_UP_JS)' || echo "Left out: the colours of output in jobctl web. They need ansi_up (libjs-ansi-up); ANSI_UP_JS names its file."
	@$(if $(CAN_BE_STATIC),true,echo "Left out: static linking of jobctl, which starts it faster. It needs the static libc and jansson.")

libraries:
	@command -v pkg-config >/dev/null || { echo "pkg-config is missing. On Debian, 'make deps' installs what is needed." >&2; exit 1; }
	@missing=; for library in libevent_core libevent_extra libevent_pthreads 'jansson >= 2.13' 'sqlite3 >= 3.35'; do \
		pkg-config --exists "$$library" || missing="$$missing, $$library"; done; [ -z "$$missing" ] || { \
		echo "Missing for the build:$${missing#,}, with the headers. On Debian, 'make deps' installs what is needed." >&2; exit 1; }

# These are built again when a library has come or gone.
WITH_FEATURES := $(call objects,conf/features.c daemon/os/systemd.c client/batch/csv_list.c client/web/assets.c)
$(WITH_FEATURES): LANGUAGE += $(FEATURES)
$(WITH_FEATURES): $(OUT)/features
$(OUT)/features: always
	@mkdir -p $(@D) && echo $(FEATURES) | cmp -s - $@ || echo $(FEATURES) >$@

$(OUT)/obj/%.o: %.c | libraries
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

# Each program is linked from an archive of whole folders, from which the linker takes what is used.
COMMON_FOLDERS := proto/base proto conf/calendar conf
FOLDERS_jobd := $(COMMON_FOLDERS) daemon \
	$(addprefix daemon/,os model executor store runner/protocol pools attempts jobs schedule schedule/cron server)
FOLDERS_jobd-runner := proto/base daemon/os daemon/runner/protocol daemon/runner
FOLDERS_jobd-session := daemon/runner/session $(FOLDERS_jobd-runner)
FOLDERS_jobd-cluster := $(COMMON_FOLDERS) daemon/os daemon/model daemon/cluster
FOLDERS_jobctl := $(COMMON_FOLDERS) client/screen client client/batch
FOLDERS_jobctl-top := $(COMMON_FOLDERS) client/screen client/top
FOLDERS_jobctl-web := $(COMMON_FOLDERS) client/screen client/web

.SECONDEXPANSION:
$(OUT)/lib/%.a: $$(call objects,$$(wildcard $$(addsuffix /*.c,$$(FOLDERS_$$*))))
	@mkdir -p $(@D) && rm -f $@
	@$(AR) qcs $@ $^

$(OUT)/jobd: $(OUT)/lib/jobd.a
	$(LINK) $^ $(DAEMON_LINK) -o $@

LIBPQ_FLAGS = $(shell pkg-config --cflags libpq)
$(OUT)/obj/daemon/cluster/%.o: LANGUAGE += $(LIBPQ_FLAGS)
$(call objects,$(wildcard daemon/cluster/*.c)): $(wildcard daemon/cluster/sql/*)
$(OUT)/jobd-cluster: $(OUT)/lib/jobd-cluster.a
	$(LINK) $^ $(shell pkg-config --libs jansson libpq) -pthread -o $@

# Loading libraries would take a third of a submit's time, and most of a runner's memory. The sanitizers need them.
STATIC ?= $(if $(findstring -fsanitize,$(LINK)),,$(CAN_BE_STATIC))

$(OUT)/jobd-runner: $(OUT)/lib/jobd-runner.a
	$(LINK) $(STATIC) $^ -o $@

$(OUT)/jobd-session: $(OUT)/lib/jobd-session.a
	$(LINK) $^ -lpam -o $@

$(OUT)/jobctl: $(OUT)/lib/jobctl.a
	$(LINK) $(STATIC) $^ $(shell pkg-config --libs jansson) $(CSV_LINK) -o $@

$(OUT)/jobctl-top: $(OUT)/lib/jobctl-top.a
	$(LINK) $^ $(shell pkg-config --libs jansson ncursesw) -o $@

$(OUT)/obj/client/top/%.o: LANGUAGE += $(filter -I%,$(shell pkg-config --cflags ncursesw))
$(call objects,$(wildcard client/web/*.c)): $(wildcard client/web/page/*)
$(OUT)/jobctl-web: $(OUT)/lib/jobctl-web.a
	$(LINK) $^ $(shell pkg-config --libs jansson libevent_core libevent_extra) -o $@

TESTED := $(patsubst %,$(OUT)/lib/%.a,jobctl jobd jobd-runner)
$(OUT)/unit-tests: $(call objects,$(wildcard tests/unit/*.c)) $(TESTED)
	$(LINK) $^ $(DAEMON_LINK) $(CSV_LINK) $(shell pkg-config --libs check) -o $@

$(OUT)/job-diagram: $(OUT)/obj/tests/tools/job_diagram.o $(OUT)/lib/jobd.a
	$(LINK) $^ $(DAEMON_LINK) -o $@

$(OUT)/%-shim.so: tests/tools/%_shim.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -shared -fPIC $< -o $@

$(OUT)/bench-%: $(OUT)/obj/tests/bench/%.o
	$(LINK) $^ $(DAEMON_LINK) -o $@

$(OUT)/fuzz-%: $(OUT)/obj/tests/fuzz/%.o $(TESTED)
	$(LINK) -fsanitize=fuzzer $^ $(DAEMON_LINK) $(CSV_LINK) -o $@

-include $(wildcard $(OUT)/obj/*/*.d $(OUT)/obj/*/*/*.d $(OUT)/obj/*/*/*/*.d)

# The targets below install what they need, and only then start a make that builds.
JOBS = $(if $(findstring -j,$(MAKEFLAGS)),,-j$(shell nproc))
SUBMAKE = $(MAKE) $(JOBS) --no-print-directory -s

deps:
	@tests/packages $(BUILD_PACKAGES) $(INSTALL_PACKAGES)

demo: deps
	@$(SUBMAKE) all
	@tests/demo build

demo-cluster: deps
	@tests/packages $(CLUSTER_PACKAGES) postgresql
	@$(SUBMAKE) all
	@tests/demo-cluster build

$(OUT)/debian-crontab:
	@tests/packages --unpack cron $@.files
	@install -m755 $@.files/usr/bin/crontab $@ && rm -r $@.files

test-programs: $(OUT)/debian-crontab $(PROGRAMS) $(OUT)/unit-tests $(OUT)/job-diagram $(SHIMS)
	@rm -rf $(OUT)/installed
	@$(MAKE) -s install DESTDIR=$(OUT)/installed PREFIX=/run/jobd-prefix >/dev/null

test: deps
	@tests/packages $(TEST_PACKAGES)
	@$(SUBMAKE) $(if $(filter plain,$(FLAVOUR)),all dist,libraries)
	@$(SUBMAKE) OUT=build/$(FLAVOUR) test-programs
	@PYTHON=$(PYTHON) tests/run build/$(FLAVOUR)

# The last release, from the history. It is built as it was: with its own packages, and a newer compiler's
# warnings are no errors.
RELEASE := c2ec8cb
build/release/build/jobd:
	@rm -rf build/release && mkdir -p build/release
	@git archive $(RELEASE) | tar -x -C build/release
	@env -u MAKEFLAGS $(MAKE) -s -C build/release deps
	@env -u MAKEFLAGS $(MAKE) -j$$(nproc) -s -C build/release OUT=build WERROR= all

test-upgrade: deps
	@tests/packages $(TEST_PACKAGES) git
	@$(SUBMAKE) all build/disk-shim.so build/release/build/jobd
	cd tests/e2e && JOBD_PROGRAMS=$(abspath build) JOBD_RELEASE=$(abspath build/release/build) \
		$(PYTHON) -B -m pytest -q -rfEs -p no:cacheprovider -n 2 --timeout=240 upgrade.py

soak: deps
	@tests/packages python3
	@$(SUBMAKE) all
	$(PYTHON) -B tests/soak.py build

BENCH_TOOLS = build/disk-shim.so $(patsubst tests/bench/%.c,build/bench-%,$(wildcard tests/bench/*.c))
bench: deps
	@tests/packages $(BENCH_PACKAGES) $(if $(BESIDE),git)
	@$(SUBMAKE) all $(BENCH_TOOLS) $(if $(BESIDE),build/release/build/jobd)
	@$(if $(BESIDE),cp $(BENCH_TOOLS) build/release/build)
	$(if $(BESIDE),JOBD_RELEASE=$(abspath build/release/build)) $(PYTHON) -B tests/bench/bench.py build $(ONLY)

fuzz-targets: $(patsubst tests/fuzz/%.c,$(OUT)/fuzz-%,$(wildcard tests/fuzz/*.c))

fuzz: deps
	@tests/packages $(FUZZ_PACKAGES)
	@$(SUBMAKE) OUT=build/fuzz CC=clang fuzz-targets
	@tests/fuzz/run build/fuzz $(FUZZ_SECONDS)

include systemd/install.mk systemd/dist.mk

C_FILES = $(shell find client conf daemon proto tests -name '*.[ch]') $(wildcard client/web/page/*.js)
SHELL_FILES = .ci/run $(shell grep -rlE '^\#!/bin/(ba)?sh' conf debian docs tests) client/completion/jobctl.bash

format:
	@clang-format -i $(C_FILES)
	black -q -l 120 tests

lint-deps: deps
	@tests/packages $(TEST_PACKAGES) $(LINT_PACKAGES)

lint: lint-deps
	@clang-format --dry-run -Werror $(C_FILES)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P$$(nproc) -I{} clang-tidy --quiet {} -- $(LANGUAGE) $(LIBPQ_FLAGS) $(FEATURES) -DJOBD_TEST_BUILD
	$(PYTHON) -B tests/layers.py
	shellcheck $(SHELL_FILES)
	tsc -p client/web
	black -q --check --diff -l 120 tests
	$(PYTHON) -m flake8 --max-line-length 120 --extend-ignore E203 tests
	cd tests && $(PYTHON) -m mypy --strict --cache-dir ../build/mypy harness.py layers.py soak.py bench/bench.py

clean:
	rm -rf build
