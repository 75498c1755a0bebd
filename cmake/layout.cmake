# The folders of the source. mlbpf_level(LEVEL PATH USED...) gives one its level, and lists the
# folders that it may include. Those must have a lower level, or come before it on level 0.
# docs/architecture.md says what each folder is for.
mlbpf_level(0 userspace/base)
mlbpf_level(0 userspace/model base)
mlbpf_level(0 symbolizer/elf base)
mlbpf_level(0 symbolizer/names base model elf)
mlbpf_level(1 userspace/arch base elf)
mlbpf_level(1 userspace/proc base model)
mlbpf_level(1 userspace/http base)
mlbpf_level(2 userspace/target base model elf arch proc)
mlbpf_level(2 userspace/tls base http)
mlbpf_level(2 userspace/analysis base model)
mlbpf_level(2 userspace/codec base model)
mlbpf_level(2 userspace/budget model)
mlbpf_level(2 userspace/testing base proc)
mlbpf_level(3 userspace/allocators base model elf arch target)
mlbpf_level(3 userspace/runtimes base model elf arch proc target)
mlbpf_level(3 userspace/store base model analysis codec)
mlbpf_level(3 userspace/report base model analysis)
mlbpf_level(4 userspace/memcheck base model analysis report)
mlbpf_level(4 userspace/scan base model elf arch target analysis allocators)
mlbpf_level(4 userspace/probes base model arch proc target allocators runtimes)
mlbpf_level(5 userspace/heaps base model elf proc target analysis allocators runtimes scan probes)
mlbpf_level(5 userspace/inventory base model elf arch proc target analysis allocators runtimes scan)
mlbpf_level(5 userspace/watchpoint base model target probes)
mlbpf_level(6 userspace/collector base model elf arch proc target analysis budget allocators runtimes
  scan probes heaps inventory watchpoint)
mlbpf_level(7 userspace/app base model elf proc http codec probes collector)
mlbpf_level(8 userspace/outputs base model names http analysis codec store report probes heaps
  collector app)
mlbpf_level(9 userspace/service base model proc http tls analysis codec store report collector app
  outputs)
mlbpf_level(10 userspace/cli base model names proc http analysis codec store report heaps
  memcheck inventory collector app outputs service)
mlbpf_level(10 userspace/agent base model elf proc http analysis codec probes collector app)
mlbpf_level(0 userspace/web)

# mlbpf_library_users(HEADERS FOLDER...) keeps a library's headers to those folders.
mlbpf_library_users("^(bpf/(bpf|btf|libbpf)|skeletons/)" probes)
mlbpf_library_users("^capstone/" arch)
mlbpf_library_users("^event2/" http tls)
mlbpf_library_users("^openssl/" tls)
mlbpf_library_users("^sqlite3" store)
mlbpf_library_users("^bfd" names)
