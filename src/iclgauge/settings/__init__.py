"""Every setting, declared once. Flags, TOML keys, help and the saved record derive from these."""
