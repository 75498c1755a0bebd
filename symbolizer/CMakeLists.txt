# elf/ must never link libbfd: small boards take it alone.
mlbpf_folder(elf mlbpf_base)
mlbpf_folder(names mlbpf_elf mlbpf_model)
