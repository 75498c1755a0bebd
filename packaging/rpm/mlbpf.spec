# The files are ready, so rpmbuild must neither change them nor look for dependencies.
%global __os_install_post %{nil}
%global _build_id_links none
%global _buildhost localhost
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global _binary_payload w6.gzdio

Name: mlbpf
Version: %{mlbpf_version}
Release: 1
Summary: Memory leak detector for unmodified processes
License: GPL-3.0-or-later
AutoReqProv: no

%description
mlbpf finds memory leaks and bad frees with BPF probes, and names their
functions and lines. It traces one command or running processes, and its
service monitors every process from boot onwards within a slowdown budget.

%install
cp -a %{staged}/. %{buildroot}

# The package is of use even where its service cannot run, as in a container.
%post
groupadd --system --force mlbpf || true
if [ "$1" = 1 ]; then systemctl --quiet enable mlbpf.service 2>/dev/null || true; fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  if [ "$1" = 1 ]; then action=start; else action=try-restart; fi
  systemctl $action mlbpf.service || true
fi

%preun
if [ "$1" = 0 ]; then systemctl --quiet disable --now mlbpf.service 2>/dev/null || true; fi

%files
%dir /etc/mlbpf
%config(noreplace) /etc/mlbpf/mlbpf.toml
/usr/bin/*
/usr/include/mlbpf
/usr/lib/cmake/mlbpf
/usr/lib/libmlbpf_testing.a
/usr/lib/systemd/system/mlbpf.service
/usr/lib/sysusers.d/mlbpf.conf
/usr/share/bash-completion/completions/mlbpf
/usr/share/mlbpf
%doc /usr/share/doc/mlbpf
%doc /usr/share/man/man1/mlbpf.1.gz
