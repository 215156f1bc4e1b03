# make install | uninstall    with PREFIX and DESTDIR
# make deb                    Debian packages, in build/deb
# make lint-deb               those, through lintian
# make test-package           those, tried in a fresh Debian root; needs root
# make test-vm                jobs' limits, tried in a virtual machine; needs root

PREFIX ?= /usr/local
INSTALL_PACKAGES := lowdown
DEB_PACKAGES := build-essential debhelper $(CLUSTER_PACKAGES)
VERSION := $(shell sed -n 's/.*JOBD_VERSION "\(.*\)"/\1/p' proto/version.h)

.PHONY: install uninstall deb lint-deb lint-deb-deps test-package test-vm

# The shell expands a ~ only in some places.
without_space = $(if $(word 2,$(1)),$(error PREFIX and DESTDIR must hold no space: $(1)),$(1))
ROOT = $(abspath $(call without_space,$(patsubst ~/%,$(HOME)/%,$(PREFIX))))
TARGET = $(abspath $(call without_space,$(DESTDIR)$(ROOT)))

define stage_units
install -D -m644 -t $$STAGE/lib/systemd/system systemd/system/* $(if $(CLUSTER),systemd/cluster/jobd-cluster.service) && \
install -D -m644 -t $$STAGE/lib/systemd/user systemd/user/* && \
sed -i 's|@BINDIR@|$(ROOT)/bin|' $$STAGE/lib/systemd/*/*
endef

# Lays out the tree under $(STAGE). Uninstalling removes the same names, so the list stands only here.
define stage
STAGE=$$(mktemp -d) && trap 'rm -rf "$$STAGE"' EXIT && \
install -D -t $$STAGE/bin $(COMMANDS) && \
install -D -t $$STAGE/libexec/jobd $(HELPERS) && \
$(call with,libsystemd,$(stage_units) &&) \
install -D -m644 systemd/sysusers.conf $$STAGE/lib/sysusers.d/jobd.conf && \
install -D -m644 client/completion/jobctl.bash $$STAGE/share/bash-completion/completions/jobctl && \
install -D -m644 client/completion/jobctl.zsh $$STAGE/share/zsh/$(ZSH_FOLDER)/_jobctl && \
install -D -m644 client/completion/jobctl.fish $$STAGE/share/fish/vendor_completions.d/jobctl.fish && \
install -D -m644 -t $$STAGE/share/doc/jobd/examples conf/jobd.conf systemd/cluster/cluster.env && \
install -D -m644 -t $$STAGE/share/jobd conf/alerts.yml conf/dashboard.json && \
install -D -t $$STAGE/share/doc/jobd/examples conf/examples/* && \
umask 022 && { ! command -v lowdown >/dev/null || docs/man-pages $$STAGE/share/man $(VERSION); } && cd $$STAGE
endef
ZSH_FOLDER = $(if $(filter /usr,$(ROOT)),vendor-completions,site-functions)

# Under ~/.local, systemd looks for units only in share/.
USER_UNITS = $(if $(filter $(HOME)/.local,$(ROOT)),$(call with,libsystemd,$(notdir $(wildcard systemd/user/*))))

# install(1) replaces a file and never writes into it, so running programs keep theirs.
install: all
	@command -v lowdown >/dev/null || echo "Left out: the man pages. They need lowdown."
	@$(stage) && find . -type f -printf '%m %P\n' | while read -r mode file; do \
		install -D -m $$mode $$file "$(TARGET)/$$file" || exit; done
	@for unit in $(USER_UNITS); do mkdir -p "$(TARGET)/share/systemd/user" && \
		ln -sf ../../../lib/systemd/user/$$unit "$(TARGET)/share/systemd/user/" || exit; done
	@echo "Installed under $(TARGET)"

uninstall: all
	@$(stage) && find . -type f -printf '$(TARGET)/%P\0' | xargs -0 rm -f
	@for unit in $(USER_UNITS); do rm -f "$(TARGET)/share/systemd/user/$$unit"; done
	@for folder in libexec/jobd share/jobd share/doc/jobd/examples share/doc/jobd; do \
		[ ! -d "$(TARGET)/$$folder" ] || rmdir --ignore-fail-on-non-empty "$(TARGET)/$$folder"; done

# In a copy, since dpkg-buildpackage cleans its tree and writes beside it.
deb: deps
	@tests/packages $(DEB_PACKAGES)
	@rm -rf build/deb && mkdir -p build/deb/source
	@cp -R $(filter-out build,$(wildcard *)) build/deb/source
	@cd build/deb/source && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage -b -us -uc >../log 2>&1 || { cat ../log; false; }
	@rm -rf build/deb/source && ls build/deb/*.deb

lint-deb-deps: deps
	@tests/packages $(DEB_PACKAGES) lintian

lint-deb: lint-deb-deps deb
	lintian --allow-root --fail-on error build/deb/*.changes

test-package: lint-deb
	@tests/packages debootstrap git
	tests/package build/deb

test-vm: deb
	@tests/packages debootstrap qemu-system-x86 e2fsprogs
	tests/vm/run build/deb build/vm
